/* Leaks from one stack, while a variable names one test after another. */
#include "stacks/start.h"

int main(int argc, char **argv)
{
    start();
    for (int i = 1; i < argc; i++) {
        setenv("RUNNING", argv[i], 1);
        ASSERT(clCreateBuffer(ctx, 0, 4, NULL, NULL));
    }
    return clReleaseContext(ctx);
}
