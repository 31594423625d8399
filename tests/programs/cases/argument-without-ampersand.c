/* The buffer is passed in place of its address. */
#include "case.h"

int main(void)
{
    setup();
    cl_kernel kernel = new_kernel("bump");
    cl_mem data = new_buffer(ctx);
#ifdef FIXED
    const void *argument = &data;
#else
    const void *argument = data;
#endif
    TRY(clSetKernelArg(kernel, 0, sizeof data, argument)); // expect: invalid-handle
    CHECK(clReleaseMemObject(data));
    CHECK(clReleaseKernel(kernel));
    return teardown();
}
