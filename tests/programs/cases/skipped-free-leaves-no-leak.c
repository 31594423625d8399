/* One pointer of the list is freed already. That the other then stays allocated is no second bug. */
#include "case.h"

int main(void)
{
    setup();
    need_svm();
    void *both[] = {clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0), clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0)};
#ifndef FIXED
    clSVMFree(ctx, both[0]);
#endif
    TRY(clEnqueueSVMFree(queue, 2, both, NULL, NULL, 0, NULL, NULL)); // expect: invalid-free
    return teardown();
}
