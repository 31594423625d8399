/* A bug on each of six error paths. A run in which no call fails is clean. */
#include "case.h"

static cl_kernel kernel;
static cl_int host[COUNT];

static cl_mem buffer(void) { return clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err); }

static int two_buffers(void)
{
    cl_mem first = clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err); // expect: leak
    if (!first)
        return 1;
    cl_mem second = clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err); // fails: leak
    if (!second) {
#ifdef FIXED
        clReleaseMemObject(first);
#endif
        return 1;
    }
    clReleaseMemObject(first);
    clReleaseMemObject(second);
    return 0;
}

static int scalar_argument(void)
{
    cl_mem data = buffer();
    if (!data)
        return 1;
    cl_uint rounds = 1;
    err = clSetKernelArg(kernel, 1, sizeof rounds, &rounds); // fails: double-release
#ifndef FIXED
    if (err)
        clReleaseMemObject(data);
#endif
    clReleaseMemObject(data); // expect: double-release
    return err != CL_SUCCESS;
}

static int launch(void)
{
    cl_mem data = buffer();
    if (!data)
        return 1;
    size_t size = COUNT;
    cl_event done = (cl_event)0x5a5a5a50; /* Stands for whatever is on the stack. */
    err = clSetKernelArg(kernel, 0, sizeof data, &data);
    if (!err) {
        err = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, &done); // fails: invalid-handle
#ifdef FIXED
        if (!err)
#endif
            clReleaseEvent(done); // expect: invalid-handle
    }
    clFinish(queue);
    clReleaseMemObject(data);
    return err != CL_SUCCESS;
}

static int retry(void)
{
    cl_mem data = buffer();
    if (!data)
        return 1;
    err = clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, BYTES, host, 0, NULL, NULL); // fails: use-after-release
#ifndef FIXED
    clReleaseMemObject(data);
#endif
    if (err)
        clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, BYTES, host, 0, NULL, NULL); // expect: use-after-release
#ifdef FIXED
    clReleaseMemObject(data);
#endif
    return err != CL_SUCCESS;
}

static int map(void)
{
    cl_mem data = buffer();
    if (!data)
        return 1;
    cl_int *ints = clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, &err); // fails: crash
#ifdef FIXED
    if (!err)
#endif
    {
        ints[0] = 1; // expect: crash
        err = clEnqueueUnmapMemObject(queue, data, ints, 0, NULL, NULL);
    }
    clFinish(queue);
    clReleaseMemObject(data);
    return err != CL_SUCCESS;
}

static int gated(void)
{
    cl_event gate = clCreateUserEvent(ctx, &err);
    if (!gate)
        return 1;
    err = clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL);
    if (!err)
        err = clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL); // fails: hang
#ifndef FIXED
    if (!err)
#endif
        clSetUserEventStatus(gate, CL_COMPLETE);
    clFinish(queue); // expect: hang
    clReleaseEvent(gate);
    return err != CL_SUCCESS;
}

int main(void)
{
    setup();
    cl_program program = build_program(ctx, "kernel void slow(global uint *v, uint rounds) { v[0] = rounds; }");
    kernel = kernel_from(program, "slow");
    int failed = two_buffers() || scalar_argument() || launch() || retry() || map() || gated();
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    teardown();
    return failed;
}
