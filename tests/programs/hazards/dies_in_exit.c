/* Returns from main with a command that nobody waited for. Its exit handler then dies, or waits. */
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
    return atexit(MODE("during") ? die : wait_and_tear_down);
}
