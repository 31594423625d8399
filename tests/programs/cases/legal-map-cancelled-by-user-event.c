/* The map never happens, so the buffer is not mapped at its release. */
#include "case.h"

int main(void)
{
    setup();
    cl_mem data = new_buffer(ctx);
    cl_event gate = new_gate(), mapped;
    clEnqueueMapBuffer(queue, data, CL_FALSE, CL_MAP_WRITE, 0, BYTES, 1, &gate, &mapped, &err);
    CHECK(clSetUserEventStatus(gate, -1));
    clWaitForEvents(1, &mapped);
    CHECK(clReleaseEvent(mapped));
    CHECK(clReleaseEvent(gate));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
