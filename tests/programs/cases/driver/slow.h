/* Keeps later commands pending without a user event, under which nothing but events may be released. */
#include "../steps.h"

static inline void enqueue_slow_kernel(cl_command_queue q)
{
    cl_program program = build_program(ctx, "kernel void slow(global uint *v, uint rounds)"
        "{ uint x = rounds; for (uint i = 0; i < rounds; i++) x = x * x + i; *v = x; }");
    cl_kernel slow = kernel_from(program, "slow");
    cl_mem result = new_buffer(ctx);
    set_buffer(slow, 0, result);
    CHECK(clSetKernelArg(slow, 1, sizeof(cl_uint), &(cl_uint){500000000}));
    CHECK(clEnqueueNDRangeKernel(q, slow, 1, NULL, &(size_t){1}, NULL, NOW, NULL));
    CHECK(clReleaseMemObject(result));
    CHECK(clReleaseKernel(slow));
    CHECK(clReleaseProgram(program));
}
