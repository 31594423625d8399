/* Passes NULL wherever the specification allows it, and prints every status. */
#include "hazard.h"

#define SHOW(call) printf("%s: %d\n", #call, call)

static void *made(void *object)
{
    ASSERT(object);
    return object;
}

static void queries(cl_mem buffer, cl_program program, cl_kernel kernel, cl_event event)
{
    cl_uint count;
    void *handle;
    SHOW(clGetPlatformIDs(0, NULL, &count));
    SHOW(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &count));
    SHOW(clGetPlatformInfo(platform, CL_PLATFORM_NAME, 0, NULL, NULL));
    SHOW(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, 0, NULL, NULL));
    SHOW(clGetContextInfo(ctx, CL_CONTEXT_DEVICES, 64, NULL, NULL));
    SHOW(clGetContextInfo(ctx, CL_CONTEXT_DEVICES, sizeof handle, &handle, NULL));
    SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof handle, NULL, NULL));
    SHOW(clGetMemObjectInfo(buffer, CL_MEM_REFERENCE_COUNT, sizeof count, NULL, NULL));
    SHOW(clGetMemObjectInfo(buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof handle, &handle, NULL));
    SHOW(clGetProgramInfo(program, CL_PROGRAM_DEVICES, 0, NULL, NULL));
    SHOW(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, NULL));
    SHOW(clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, 0, NULL, NULL));
    SHOW(clGetKernelWorkGroupInfo(kernel, NULL, CL_KERNEL_WORK_GROUP_SIZE, 0, NULL, NULL));
    SHOW(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof count, NULL, NULL));
    SHOW(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 0, NULL, NULL));
    SHOW(clGetSupportedImageFormats(ctx, CL_MEM_READ_WRITE, CL_MEM_OBJECT_IMAGE2D, 0, NULL, NULL));
    SHOW(clCreateKernelsInProgram(program, 0, NULL, NULL));
}

static void commands(cl_mem buffer, cl_mem image, cl_kernel kernel)
{
    static char host[64];
    size_t origin[3] = {0}, region[3] = {2, 2, 1}, items = 4, pitch;
    void *svm = made(clSVMAlloc(ctx, CL_MEM_READ_WRITE, 64, 0));
    SHOW(clEnqueueFillBuffer(queue, buffer, host, 4, 0, 64, 0, NULL, NULL));
    SHOW(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 64, host, 0, NULL, NULL));
    SHOW(clEnqueueWriteImage(queue, image, CL_FALSE, origin, region, 0, 0, host, 0, NULL, NULL));
    SHOW(clSetKernelArgSVMPointer(kernel, 1, NULL));
    SHOW(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    SHOW(clSetKernelArg(kernel, 1, sizeof buffer, NULL));
    SHOW(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    void *mapped = made(clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 64, 0, NULL, NULL, NULL));
    printf("first item: %d\n", *(cl_int *)mapped);
    SHOW(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
    mapped = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ, origin, region, &pitch, NULL, 0, NULL, NULL, NULL);
    SHOW(clEnqueueUnmapMemObject(queue, image, made(mapped), 0, NULL, NULL));
    SHOW(clEnqueueMigrateMemObjects(queue, 1, &buffer, 0, 0, NULL, NULL));
    SHOW(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    SHOW(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
    SHOW(clEnqueueSVMFree(queue, 1, &svm, NULL, NULL, 0, NULL, NULL));
    SHOW(clFinish(queue));
    clSVMFree(ctx, NULL);
}

int main(void)
{
    const char *source = SOURCE;
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 2, .image_height = 2};
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    SHOW(clReleaseContext(made(clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, NULL))));
    ctx = made(clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
    queue = made(clCreateCommandQueueWithProperties(ctx, device, NULL, NULL));
    cl_mem buffer = made(clCreateBufferWithProperties(ctx, NULL, 0, 64, NULL, NULL));
    cl_mem image = made(clCreateImageWithProperties(ctx, NULL, 0, &format, &shape, NULL, NULL));
    cl_event event = made(clCreateUserEvent(ctx, NULL));
    cl_program object = made(clCreateProgramWithSource(ctx, 1, &source, NULL, NULL));
    SHOW(clCompileProgram(object, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    SHOW(clReleaseProgram(made(clLinkProgram(ctx, 0, NULL, NULL, 1, &object, NULL, NULL, NULL))));
    shared_program = made(clCreateProgramWithSource(ctx, 1, &source, NULL, NULL));
    SHOW(clBuildProgram(shared_program, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel = made(clCreateKernel(shared_program, "add_from", NULL));
    SHOW(clReleaseKernel(made(clCloneKernel(kernel, NULL))));

    queries(buffer, shared_program, kernel, event);
    commands(buffer, image, kernel);
    PLANT_BUGS(ctx);

    open_gate(event);
    SHOW(clReleaseKernel(kernel));
    SHOW(clReleaseProgram(object));
    SHOW(clReleaseMemObject(image));
    SHOW(clReleaseMemObject(buffer));
    return teardown();
}
