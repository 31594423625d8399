/* Commits the faults that its arguments name. Tests find a line by the tag in its comment. */
#include "case.h"
#include <signal.h>

static void leak_events(int count)
{
    cl_kernel kernel = new_kernel("bump");
    cl_mem buffer = new_buffer(ctx);
    size_t size = 1;
    set_buffer(kernel, 0, buffer);
    for (int i = 1; i <= count; i++) {
        cl_event done;
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, &done)); /* @events */
        if (i % 10 == 0)
            CHECK(clFinish(queue));
    }
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
}

static void leak_programs(void)
{
    cl_context own = new_context();
    const char *source = SOURCE;
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++)
        clCreateProgramWithSource(own, 1, &source, NULL, &err); /* @programs */
    CHECK(clReleaseContext(own));
}

static void retain_too_often(void)
{
    cl_mem buffer = clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err); /* @retained */
    CHECK(clRetainMemObject(buffer));
    CHECK(clReleaseMemObject(buffer));
}

static void bind_front_half(cl_kernel kernel, cl_mem whole)
{
    cl_buffer_region region = {0, BYTES / 2};
    cl_mem half = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &err);
    CHECK(clSetKernelArg(kernel, 0, sizeof half, &half));
    CHECK(clReleaseMemObject(half));
}

static void launch_dangling(void)
{
    cl_kernel kernel = new_kernel("bump");
    cl_mem whole = new_buffer(ctx);
    size_t size = 1;
    bind_front_half(kernel, whole);
    for (int i = 0; i < 3; i++)
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL); /* @dangling */
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseKernel(kernel));
}

static void hang(void)
{
    cl_event gate = clCreateUserEvent(ctx, &err); /* @gate */
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
    puts("hanging");
    fflush(stdout);
    CHECK(clFinish(queue)); /* @hang */
}

int main(int argc, char **argv)
{
    setup();
    for (int i = 1; i < argc; i++) {
        if (atoi(argv[i]) > 0)
            leak_events(atoi(argv[i]));
        else if (!strcmp(argv[i], "programs"))
            leak_programs();
        else if (!strcmp(argv[i], "retained"))
            retain_too_often();
        else if (!strcmp(argv[i], "dangling"))
            launch_dangling();
        else if (!strcmp(argv[i], "hang"))
            hang();
        else if (!strcmp(argv[i], "kill"))
            raise(SIGKILL);
        else if (!strcmp(argv[i], "wait"))
            getchar();
    }
    return teardown();
}
