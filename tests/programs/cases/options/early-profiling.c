/* The driver answers a profiling query for a command that cannot have run. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_ulong time;
    cl_event gate = new_gate(), filled;
    cl_command_queue timed = queue_with(CL_QUEUE_PROFILING_ENABLE);
    void *memory = new_svm();
    CHECK(FILL_SVM(timed, memory, AFTER(gate), &filled));
    if (IS_FIXED)
        open_gate(gate);
    CHECK(clGetEventProfilingInfo(filled, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    if (!IS_FIXED)
        open_gate(gate);
    clSVMFree(ctx, memory); // expect: free-in-flight
    wait_and_release(filled);
    close_queue(timed);
    return teardown();
}
