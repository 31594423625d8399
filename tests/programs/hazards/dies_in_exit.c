/* Returns from main with a command that nobody waited for. Its exit handlers then die, wait, or both. */
#include "hazard.h"

static void die(void) { raise(SIGKILL); }

static void wait_and_tear_down(void) { teardown(); }

int main(int argc, char **argv)
{
    setup();
    cl_mem buffer = small_buffer(ctx);
    cl_uint zero = 0;
    CHECK(clEnqueueFillBuffer(queue, buffer, &zero, sizeof zero, 0, 64, 0, NULL, NULL));
    CHECK(clReleaseMemObject(buffer));
    if (MODE("before"))
        die();
    if (MODE("during") || MODE("after"))
        atexit(die);
    return MODE("during") ? 0 : atexit(wait_and_tear_down);
}
