/* The free is still pending, but the copy comes after it in the same queue. */
#include "case.h"

int main(void)
{
    setup();
    need_svm();
    static cl_int out[COUNT];
    void *shared = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0);
    cl_event gate = new_gate();
#ifndef FIXED
    CHECK(clEnqueueSVMFree(queue, 1, &shared, NULL, NULL, 1, &gate, NULL));
#endif
    TRY(clEnqueueSVMMemcpy(queue, CL_FALSE, out, shared, BYTES, 0, NULL, NULL)); // expect: use-after-free
#ifdef FIXED
    CHECK(clEnqueueSVMFree(queue, 1, &shared, NULL, NULL, 1, &gate, NULL));
#endif
    open_gate(gate);
    return teardown();
}
