/* A link's callback may use the new program before clLinkProgram has returned its handle. */
#include "steps.h"

static atomic_int linked;

static void CL_CALLBACK on_link(cl_program program, void *unused)
{
    cl_build_status status;
    CHECK(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_STATUS, sizeof status, &status, NULL));
    CHECK(clRetainProgram(program));
    atomic_store(&linked, 1);
}

int main(void)
{
    setup();
    const char *source = SOURCE;
    cl_program part = made(clCreateProgramWithSource(ctx, 1, &source, NULL, &err));
    CHECK(clCompileProgram(part, 1, &device, "", 0, NULL, NULL, NULL, NULL));
    cl_program program = made(clLinkProgram(ctx, 1, &device, "", 1, &part, on_link, NULL, &err));
    await_flag(&linked);
    CHECK(clReleaseProgram(part));
    CHECK(clReleaseProgram(program));
    CHECK(clReleaseKernel(kernel_from(program, "bump")));
    CHECK(clReleaseProgram(program));
    return teardown();
}
