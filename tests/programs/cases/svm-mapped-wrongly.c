/* Coarse-grained SVM has the rules of a mapped buffer. The part of an allocation that is not mapped may be used. */
#include "steps.h"

#define MAP_SVM(p) clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, p, BYTES, NOW, NULL)
#define UNMAP_SVM(p) clEnqueueSVMUnmap(queue, p, NOW, NULL)

int main(void)
{
    setup();
    need_svm();
    cl_kernel k = new_kernel("bump");
    cl_int *lower = clSVMAlloc(ctx, CL_MEM_READ_WRITE, 2 * BYTES, 0), *upper = lower + COUNT;
    ASSERT(lower);

    CHECK(MAP_SVM(upper));
    CHECK(clSetKernelArgSVMPointer(k, 0, IS_FIXED ? lower : upper));
    CHECK(LAUNCH(queue, k, NOW, NULL)); // expect: use-while-mapped
    CHECK(FILL_SVM(queue, IS_FIXED ? lower : upper, NOW, NULL)); // expect: use-while-mapped
    CHECK(UNMAP_SVM(upper));
    if (!IS_FIXED)
        TRY(UNMAP_SVM(upper)); // expect: invalid-unmap

    CHECK(MAP_SVM(lower));
    if (IS_FIXED)
        CHECK(UNMAP_SVM(lower));
    CHECK(clFinish(queue));
    CHECK(clReleaseKernel(k));
    clSVMFree(ctx, lower); // expect: release-while-mapped
    return teardown();
}
