/* A kernel also uses the SVM that its execution information lists, until the list is replaced. */
#include "steps.h"

int main(void)
{
    setup();
    need_svm();
    cl_kernel k = new_kernel("bump");
    cl_mem data = new_buffer(ctx);
    set_buffer(k, 0, data);
    char *nodes = new_svm(), *inside = nodes + 128, *others = new_svm();
    CHECK(clSetKernelExecInfo(k, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof inside, &inside));
    CHECK(LAUNCH(queue, k, NOW, NULL));
    if (IS_FIXED)
        CHECK(clFinish(queue));
    clSVMFree(ctx, nodes); // expect: free-in-flight
    CHECK(clFinish(queue));

    if (IS_FIXED)
        CHECK(clSetKernelExecInfo(k, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof others, &others));
    TRY(LAUNCH(queue, k, NOW, NULL)); // expect: use-after-free
    CHECK(clFinish(queue));
    clSVMFree(ctx, others);
    CHECK(clReleaseKernel(k));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
