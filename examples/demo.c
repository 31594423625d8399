/* Two lifetime bugs that are easy to write. `make demo` runs this under clsan. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

static const char *source = "kernel void bump(global int *v) { v[get_global_id(0)] += 1; }";

static void bind_front_half(cl_kernel kernel, cl_mem whole)
{
    cl_buffer_region front = {0, 2048};
    cl_mem half = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &front, NULL);
    clSetKernelArg(kernel, 0, sizeof half, &half);
    clReleaseMemObject(half); /* too early: the kernel holds no reference */
}

int main(void)
{
    cl_device_id device;
    cl_platform_id platform;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "bump", NULL);
    cl_mem whole = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL);

    for (int step = 0; step < 50; step++) {
        cl_event filled; /* never released */
        clEnqueueFillBuffer(queue, whole, &step, sizeof step, 0, 4096, 0, NULL, &filled);
        clWaitForEvents(1, &filled);
    }

    size_t items = 512;
    bind_front_half(kernel, whole);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
    clFinish(queue);

    clReleaseMemObject(whole);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
