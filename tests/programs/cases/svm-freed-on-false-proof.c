/* None of these shows that a command has ended, even if it has. */
#include "steps.h"

static void wait_if_fixed(void)
{
    if (IS_FIXED)
        CHECK(clFinish(queue));
}

int main(void)
{
    setup();
    need_svm();
    cl_command_queue other = new_queue(ctx);
    void *memory = new_svm();
    CHECK(FILL_SVM(queue, memory, NOW, NULL));
    CHECK(clFlush(queue));
    CHECK(clFinish(other));
    wait_if_fixed();
    clSVMFree(ctx, memory); // expect: free-in-flight

    /* A wait for an earlier command, and queries that say "not yet". */
    cl_event earlier, later, gate = new_gate();
    cl_ulong end;
    memory = new_svm();
    CHECK(FILL_SVM(queue, memory, NOW, &earlier));
    wait_and_release(earlier);
    CHECK(FILL_SVM(queue, memory, AFTER(gate), &later));
    ASSERT(status_of(later) > CL_COMPLETE);
    ASSERT(clGetEventProfilingInfo(later, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL) != CL_SUCCESS);
    open_gate(gate);
    wait_if_fixed();
    clSVMFree(ctx, memory); // expect: free-in-flight

    wait_and_release(later);
    close_queue(other);
    return teardown();
}
