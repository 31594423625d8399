/* A consumer lacks the event of its producer. The second queue is made late, the producer's kernel and program are
 * gone by then, and nobody ever waits for it. The race is the one finding. */
#include "steps.h"

static const char *const STAGES =
    "kernel void produce(global int *out, int n) { int i = get_global_id(0); if (i < n) out[i] = i; }\n"
    "kernel void consume(global int *in, global int *out) { int i = get_global_id(0); out[i] = in[i]; }\n";

int main(void)
{
    setup();
    cl_int n = COUNT;
    cl_mem between = new_buffer(ctx), result = new_buffer(ctx);
    cl_program first = build_program(ctx, STAGES), second = build_program(ctx, STAGES);
    cl_kernel produce = kernel_from(first, "produce"), consume = kernel_from(second, "consume");
    cl_event produced;
    set_buffer(produce, 0, between);
    CHECK(clSetKernelArg(produce, 1, sizeof n, &n));
    CHECK(LAUNCH(queue, produce, NOW, &produced));
    CHECK(clFlush(queue));
    CHECK(clReleaseKernel(produce));
    CHECK(clReleaseProgram(first));
    sleep(1); /* proves nothing, but the driver will not be unloaded under the kernel */

    cl_command_queue other = new_queue(ctx);
    set_buffer(consume, 0, between);
    set_buffer(consume, 1, result);
    CHECK(LAUNCH(other, consume, IS_FIXED, IS_FIXED ? &produced : NULL, NULL)); // expect: race
    close_queue(other);

    CHECK(clReleaseEvent(produced));
    CHECK(clReleaseKernel(consume));
    CHECK(clReleaseProgram(second));
    CHECK(clReleaseMemObject(between));
    CHECK(clReleaseMemObject(result));
    return teardown_without_waiting();
}
