/* clCreateKernelsInProgram makes one kernel for each function, whether or not the count is asked for. */
#include "steps.h"

int main(void)
{
    setup();
    cl_program program = build_program(ctx, SOURCE);
    cl_kernel kernels[8] = {0};
    cl_uint count;
    CHECK(clCreateKernelsInProgram(program, 0, NULL, &count));
    CHECK(clCreateKernelsInProgram(program, 8, kernels, NULL)); // expect: leak
    for (cl_uint i = 0; i < (IS_FIXED ? count : 1); i++)
        CHECK(clReleaseKernel(kernels[i]));
    CHECK(clReleaseProgram(program));
    return teardown();
}
