/* A loop asks for the status of a kernel that nothing has flushed. On a driver that submits lazily it never ends. */
#include "steps.h"

static const char *const SLOW =
    "kernel void slow(global int *v, uint rounds) { for (volatile uint i = 0; i < rounds; i++) {} v[0] = 1; }\n";

int main(void)
{
    setup();
    cl_uint rounds = 200000000;
    cl_mem data = new_buffer(ctx);
    shared_program = build_program(ctx, SLOW);
    cl_kernel k = new_kernel("slow");
    set_buffer(k, 0, data);
    CHECK(clSetKernelArg(k, 1, sizeof rounds, &rounds));

    cl_event done;
    cl_int status = CL_QUEUED;
    CHECK(clEnqueueTask(queue, k, NOW, &done));
    status_of(done); /* one look is no loop */
#ifdef FIXED
    CHECK(clFlush(queue));
#endif
    for (time_t end = time(NULL) + 3; status > CL_COMPLETE && time(NULL) < end;)
        CHECK(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL)); // expect: missing-flush

    wait_and_release(done);
    CHECK(clReleaseKernel(k));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
