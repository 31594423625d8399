/* Two queues use parts of one allocation: through a pointer argument, and through a buffer that is made on it. */
#include "steps.h"

int main(void)
{
    setup();
    need_svm();
    cl_command_queue other = new_queue(ctx);
    cl_int *pool = clSVMAlloc(ctx, CL_MEM_READ_WRITE, 2 * BYTES, 0), *upper = pool + COUNT;
    ASSERT(pool);
    cl_kernel k = new_kernel("bump");

    CHECK(clSetKernelArgSVMPointer(k, 0, upper));
    CHECK(LAUNCH(queue, k, NOW, NULL));
    CHECK(FILL_SVM(other, IS_FIXED ? pool : upper, NOW, NULL)); // expect: race
    CHECK(clFinish(other));
    CHECK(clFinish(queue));

    cl_mem view = made(clCreateBuffer(ctx, CL_MEM_USE_HOST_PTR, BYTES, pool, &err));
    CHECK(FILL(queue, view, 0, BYTES, NOW, NULL));
    CHECK(FILL_SVM(other, IS_FIXED ? upper : pool + 16, NOW, NULL)); // expect: race
    close_queue(other);
    CHECK(clFinish(queue));

    CHECK(clReleaseMemObject(view));
    CHECK(clReleaseKernel(k));
    clSVMFree(ctx, pool);
    return teardown();
}
