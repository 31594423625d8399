/* SVM is freed under a buffer that was made on it, and a pointer is freed that is no SVM. */
#include "steps.h"

int main(void)
{
    static char plain[64];
    setup();
    need_svm();
    void *memory = new_svm();
    cl_mem view = made(clCreateBuffer(ctx, CL_MEM_USE_HOST_PTR, BYTES, memory, &err));
    if (IS_FIXED)
        CHECK(clReleaseMemObject(view));
    clSVMFree(ctx, memory); // expect: invalid-free
    if (!IS_FIXED)
        CHECK(clReleaseMemObject(view));
    clSVMFree(ctx, IS_FIXED ? NULL : plain); // expect: invalid-free
    return teardown();
}
