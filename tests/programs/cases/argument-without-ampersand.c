/* The buffer is passed in place of its address. */
#include "case.h"

int main(void)
{
    setup();
    cl_program program = clCreateProgramWithSource(ctx, 1, (const char *[]){SOURCE}, NULL, &err);
    CHECK(clBuildProgram(program, 1, &device, "-cl-kernel-arg-info", NULL, NULL));
    cl_kernel kernel = kernel_from(program, "bump");
    cl_mem data = new_buffer(ctx);
#ifdef FIXED
    const void *argument = &data;
#else
    const void *argument = data;
#endif
    TRY(clSetKernelArg(kernel, 0, sizeof data, argument)); // expect: invalid-handle
    CHECK(clReleaseMemObject(data));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseProgram(program));
    return teardown();
}
