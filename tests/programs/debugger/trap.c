/* Prints a released handle, and uses it once. */
#include "stacks/start.h"
#include <signal.h>
#include <sys/resource.h>

static void on_trap(int number) { puts("trap"); }

int main(int argc, char **argv)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (!strcmp(argv[1], "survive"))
        signal(SIGTRAP, on_trap);
    start();
    cl_mem buffer = clCreateBuffer(ctx, CL_MEM_READ_WRITE, 64, NULL, NULL);
    printf("%p\n", (void *)buffer);
    fflush(stdout);
    clReleaseMemObject(buffer);
    clRetainMemObject(buffer);
    return clReleaseContext(ctx);
}
