/* A little ordinary work. Its argument, if any, is its exit status. */
#include "hazard.h"

int main(int argc, char **argv)
{
    setup();
    for (int i = 0; i < 3; i++) {
        cl_mem buffer = new_buffer(ctx);
        verify(buffer, COUNT, 0);
        CHECK(clReleaseMemObject(buffer));
    }
    PLANT_BUGS(ctx);
    teardown();
    puts("done");
    return argc > 1 ? atoi(argv[1]) : 0;
}
