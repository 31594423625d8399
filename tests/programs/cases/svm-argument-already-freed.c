/* The call is skipped with the error code that the specification lists for a bad value. */
#include "steps.h"

int main(void)
{
    setup();
    need_svm();
    cl_kernel k = new_kernel("bump");
    void *memory = new_svm();
    if (!IS_FIXED)
        clSVMFree(ctx, memory);
    cl_int status = clSetKernelArgSVMPointer(k, 0, memory); // expect: use-after-free
    ASSERT(status == (IS_FIXED ? CL_SUCCESS : CL_INVALID_ARG_VALUE));
    if (IS_FIXED)
        clSVMFree(ctx, memory);
    CHECK(clReleaseKernel(k));
    return teardown();
}
