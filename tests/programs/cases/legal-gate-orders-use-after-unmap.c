/* A command is enqueued while the buffer is mapped, and a user event holds it back until the unmap is done. */
#include "steps.h"

static void fill_after_unmap(int behind_barrier)
{
    cl_command_queue compute = new_queue(ctx);
    cl_mem data = new_buffer(ctx);
    void *mapped = MAP(queue, data, CL_MAP_WRITE, 0, BYTES);
    cl_event gate = new_gate();
    if (behind_barrier) {
        CHECK(clEnqueueBarrierWithWaitList(compute, AFTER(gate), NULL));
        CHECK(FILL(compute, data, 0, BYTES, NOW, NULL));
    } else {
        CHECK(FILL(compute, data, 0, BYTES, AFTER(gate), NULL));
    }
    CHECK(clEnqueueUnmapMemObject(queue, data, mapped, NOW, NULL));
    CHECK(clFinish(queue));
    open_gate(gate);
    close_queue(compute);
    verify(data, COUNT, 7);
    CHECK(clReleaseMemObject(data));
}

int main(void)
{
    setup();
    fill_after_unmap(0);
    fill_after_unmap(1);
    return teardown();
}
