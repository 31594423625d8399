/* A queued free must be ordered after the memory's users, and counts as the free from then on. */
#include "steps.h"

int main(void)
{
    setup();
    need_svm();
    cl_command_queue other = new_queue(ctx);
    void *memory = new_svm();
    cl_event filled;
    CHECK(FILL_SVM(queue, memory, NOW, &filled));
    /* The gate only keeps the faulty program from crashing: the free runs after the wait below. */
    cl_event gate = new_gate();
    CHECK(clEnqueueBarrierWithWaitList(other, AFTER(gate), NULL));
    TRY(FREE_SVM(other, memory, IS_FIXED, IS_FIXED ? &filled : NULL, NULL)); // expect: free-in-flight
    wait_and_release(filled);
    open_gate(gate);
    close_queue(other);

    memory = new_svm();
    CHECK(FREE_SVM(queue, memory, NOW, NULL));
    if (!IS_FIXED)
        clSVMFree(ctx, memory); // expect: invalid-free
    return teardown();
}
