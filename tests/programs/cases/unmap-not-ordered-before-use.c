/* An unmap on one queue does not come before a command on another unless something says so. */
#include "steps.h"

int main(void)
{
    setup();
    cl_command_queue compute = new_queue(ctx);
    cl_mem data = new_buffer(ctx);
    cl_event unmapped;
    CHECK(clEnqueueUnmapMemObject(queue, data, MAP(queue, data, CL_MAP_WRITE, 0, BYTES), NOW, &unmapped));
    CHECK(clFlush(queue));
    if (IS_FIXED)
        CHECK(clEnqueueBarrierWithWaitList(compute, AFTER(unmapped), NULL));
    TRY(FILL(compute, data, 0, BYTES, NOW, NULL)); // expect: use-while-mapped
    close_queue(compute);
    CHECK(clReleaseEvent(unmapped));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
