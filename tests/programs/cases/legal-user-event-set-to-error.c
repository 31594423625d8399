/* A negative status cancels the waiting work. The event is not abandoned, and nothing is left pending. */
#include "steps.h"

int main(void)
{
    setup();
    cl_mem data = new_buffer(ctx);
    static cl_int source[COUNT];
    cl_event gate = new_gate(), written;
    CHECK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES, source, AFTER(gate), &written));
    CHECK(clSetUserEventStatus(gate, -1));
    CHECK(clReleaseEvent(gate));
    *(volatile cl_int *)source = 1;
    clWaitForEvents(1, &written);
    CHECK(clReleaseEvent(written));

    /* Nobody waits for this one. */
    CHECK(clReleaseEvent(new_gate()));
    CHECK(clReleaseMemObject(data));
    return teardown_without_waiting();
}
