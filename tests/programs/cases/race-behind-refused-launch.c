/* A launch that the driver refuses does not stand for the one before it, which writes through a pointer to const. */
#include "steps.h"

int main(void)
{
    setup();
    static cl_int result[COUNT];
    cl_command_queue second = new_queue(ctx);
    shared_program = build_program(ctx, "kernel void set(global const int *v) { ((global int *)v)[get_global_id(0)] = 1; }");
    cl_kernel kernel = new_kernel("set");
    cl_mem data = new_buffer(ctx);
    size_t too_many = 1 << 20; /* Some drivers check this, and others the wait list. */
    cl_event none = NULL;
    set_buffer(kernel, 0, data);

    CHECK(clEnqueueMarkerWithWaitList(second, NOW, NULL));
    CHECK(LAUNCH(queue, kernel, NOW, NULL));
    ASSERT(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &ITEMS, &too_many, 0, &none, NULL) != CL_SUCCESS);
    CHECK(IS_FIXED ? clFinish(queue) : clFlush(queue));
    CHECK(clEnqueueReadBuffer(second, data, CL_TRUE, 0, BYTES, result, NOW, NULL)); // expect: race

    close_queue(second);
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
