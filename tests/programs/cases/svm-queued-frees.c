/* A queued free must be ordered after the memory's users, and counts as the free from then on. */
#include "steps.h"

int main(void)
{
    setup();
    need_svm();
    cl_command_queue other = new_queue(ctx);
    void *memory = new_svm();
    /* A map, as it does not touch the memory, and so cannot crash the faulty program. */
    cl_event mapped, gate = new_gate();
    CHECK(clEnqueueSVMMap(queue, CL_FALSE, CL_MAP_READ, memory, BYTES, NOW, &mapped));
    CHECK(clEnqueueBarrierWithWaitList(other, AFTER(gate), NULL));
    TRY(FREE_SVM(other, memory, IS_FIXED, IS_FIXED ? &mapped : NULL, NULL)); // expect: free-in-flight
    open_gate(gate);
    wait_and_release(mapped);
    close_queue(other);

    memory = new_svm();
    CHECK(FREE_SVM(queue, memory, NOW, NULL));
    if (!IS_FIXED)
        clSVMFree(ctx, memory); // expect: invalid-free
    return teardown();
}
