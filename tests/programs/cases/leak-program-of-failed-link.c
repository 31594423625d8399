/* A failed link may return a program, for the sake of its log. It must be released like any other. */
#include "steps.h"

int main(void)
{
    setup();
    const char *source = "int undefined_function(void);\n"
                         "kernel void bump(global int *v) { v[0] = undefined_function(); }\n";
    cl_program part = made(clCreateProgramWithSource(ctx, 1, &source, NULL, &err));
    CHECK(clCompileProgram(part, 1, &device, "", 0, NULL, NULL, NULL, NULL));
    cl_program linked = clLinkProgram(ctx, 1, &device, "", 1, &part, NULL, NULL, &err); // expect: leak
    int failed_with_program = linked && err == CL_LINK_PROGRAM_FAILURE;
    if (linked && (IS_FIXED || !failed_with_program))
        CHECK(clReleaseProgram(linked));
    CHECK(clReleaseProgram(part));
    need(failed_with_program, "a failed link that returns a program");
    return teardown();
}
