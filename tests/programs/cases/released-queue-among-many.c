/* Thousands of other queues come and go, and the one that nobody waited for is still remembered. */
#include "steps.h"

int main(void)
{
    setup();
    need_test_driver();
    cl_mem data = new_buffer(ctx);
    cl_command_queue forgotten = new_queue(ctx);
    CHECK(FILL(forgotten, data, 0, BYTES, NOW, NULL)); // expect: pending-at-exit
    if (IS_FIXED)
        CHECK(clFinish(forgotten));
    CHECK(clReleaseCommandQueue(forgotten));
    for (int round = 0; round < 2500; round++) {
        cl_event done;
        cl_command_queue brief = new_queue(ctx);
        CHECK(clEnqueueMarkerWithWaitList(brief, NOW, &done));
        CHECK(clReleaseCommandQueue(brief));
        wait_and_release(done);
    }
    CHECK(clReleaseMemObject(data));
    return teardown();
}
