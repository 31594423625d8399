/* Two views share one SVM allocation and each frees it. SVM has no reference
 * count: the first free ends the allocation, and the second is given a pointer
 * that no longer names one. */
#include "case.h"

struct view {
    cl_int *base;
    int owns;
};

static inline __attribute__((always_inline)) void drop(const struct view *v)
{
    if (v->owns)
        clSVMFree(ctx, v->base); // expect: invalid-free
}

int main(void)
{
    setup();
    need_svm();
    struct view whole = {clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0), 1};
    ASSERT(whole.base);
    struct view alias = whole;
#ifdef FIXED
    alias.owns = 0;
#endif
    cl_int seven = 7;
    CHECK(clEnqueueSVMMemFill(queue, alias.base, &seven, sizeof seven, BYTES, 0, NULL, NULL));
    CHECK(clFinish(queue));

    drop(&alias);
    drop(&whole);
    return teardown();
}
