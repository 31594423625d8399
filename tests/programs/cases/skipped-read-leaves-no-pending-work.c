/* The blocking copy waits for a released event. That the free then comes too early is no second bug. */
#include "case.h"

int main(void)
{
    setup();
    need_svm();
    cl_int zero = 0;
    void *shared = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0);
    cl_event gate = new_gate();
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clEnqueueSVMMemFill(queue, shared, &zero, sizeof zero, BYTES, 0, NULL, NULL));
#ifndef FIXED
    CHECK(clReleaseEvent(gate));
#endif
    TRY(clEnqueueSVMMemcpy(queue, CL_TRUE, &zero, shared, sizeof zero, 1, &gate, NULL)); // expect: use-after-release
#ifdef FIXED
    CHECK(clReleaseEvent(gate));
#endif
    clSVMFree(ctx, shared);
    return teardown();
}
