/* Only a user event keeps the free behind the fills of another queue, one enqueued before it and one after. */
#include "case.h"

int main(void)
{
    setup();
    need_svm();
    cl_int zero = 0;
    void *shared = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0);
    cl_command_queue other = new_queue(ctx);
    cl_event gate = new_gate();
    CHECK(clEnqueueSVMMemFill(other, shared, &zero, sizeof zero, BYTES, 0, NULL, NULL));
    CHECK(clEnqueueSVMFree(queue, 1, &shared, NULL, NULL, 1, &gate, NULL));
    CHECK(clEnqueueSVMMemFill(other, shared, &zero, sizeof zero, BYTES, 0, NULL, NULL));
    CHECK(clFinish(other));
    open_gate(gate);
    CHECK(clReleaseCommandQueue(other));
    return teardown();
}
