/* The unmap waits for a released event. That the mapping then stays open is no second bug. */
#include "case.h"

int main(void)
{
    setup();
    cl_mem data = new_buffer(ctx);
    cl_event mapped;
    void *view = clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, &mapped, &err);
#ifndef FIXED
    CHECK(clReleaseEvent(mapped));
#endif
    TRY(clEnqueueUnmapMemObject(queue, data, view, 1, &mapped, NULL)); // expect: use-after-release
#ifdef FIXED
    CHECK(clReleaseEvent(mapped));
#endif
    CHECK(clReleaseMemObject(data));
    return teardown();
}
