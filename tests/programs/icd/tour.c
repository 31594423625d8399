/* Uses each part of the test driver that the probes do not, and checks what the other tests rely on.
 * The argument names the part. */
#include "case.h"
#include <CL/cl_egl.h>
#include <CL/cl_gl.h>

static atomic_int destroyed;
static cl_program linked;

static void CL_CALLBACK on_link(cl_program program, void *unused) { linked = program; }
static void CL_CALLBACK on_destruction(cl_program program, void *unused) { destroyed++; }

static cl_int status_of(cl_event event)
{
    cl_int status;
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

static void bad_handles(void)
{
    cl_kernel k = new_kernel("bump");
    cl_mem stale = new_buffer(ctx);
    cl_event gate = new_gate();
    size_t n = COUNT;
    set_buffer(k, 0, stale);
    CHECK(clReleaseMemObject(stale));
    open_gate(gate);
    ASSERT(clReleaseMemObject(stale) == CL_INVALID_MEM_OBJECT);
    ASSERT(clRetainMemObject((cl_mem)k) == CL_INVALID_MEM_OBJECT);
    ASSERT(clEnqueueNDRangeKernel(queue, k, 1, NULL, &n, NULL, 0, NULL, NULL) == CL_INVALID_MEM_OBJECT);
    ASSERT(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL) == CL_INVALID_EVENT_WAIT_LIST);
    ASSERT(clEnqueueCopyBuffer(queue, (cl_mem)8, (cl_mem)16, 0, 0, 4, 0, NULL, NULL) == CL_INVALID_MEM_OBJECT);
    ASSERT(clEnqueueUnmapMemObject(queue, new_buffer(ctx), &n, 0, NULL, NULL) == CL_INVALID_VALUE);
    ASSERT(clEnqueueFillBuffer(queue, new_buffer(new_context()), &n, 4, 0, 4, 0, NULL, NULL) == CL_INVALID_CONTEXT);
}

static void programs(void)
{
    const char *source = SOURCE;
    cl_program part = clCreateProgramWithSource(ctx, 1, &source, NULL, &err);
    CHECK(clCompileProgram(part, 0, NULL, "", 0, NULL, NULL, NULL, NULL));
    cl_program failed = clLinkProgram(ctx, 0, NULL, "-fail", 1, &part, on_link, NULL, &err);
    ASSERT(err == CL_LINK_PROGRAM_FAILURE && failed && failed == linked);
    cl_program whole = clLinkProgram(ctx, 0, NULL, "", 1, &part, NULL, NULL, &err);
    CHECK(err);

    cl_kernel kernels[3];
    cl_uint count, space;
    char type[16];
    CHECK(clCreateKernelsInProgram(whole, 3, kernels, &count));
    CHECK(clGetKernelArgInfo(kernels[1], 1, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space, NULL));
    CHECK(clGetKernelArgInfo(kernels[2], 1, CL_KERNEL_ARG_TYPE_NAME, sizeof type, type, NULL));
    ASSERT(count == 3 && space == CL_KERNEL_ARG_ADDRESS_GLOBAL && !strcmp(type, "ulong"));

    CHECK(clSetProgramReleaseCallback(whole, on_destruction, NULL));
    CHECK(clReleaseProgram(whole));
    for (int i = 0; i < 3; i++) {
        ASSERT(!destroyed);
        CHECK(clReleaseKernel(kernels[i]));
    }
    ASSERT(destroyed == 1);
}

static void no_arg_info(void)
{
    size_t size;
    ASSERT(clGetKernelArgInfo(new_kernel("tag"), 0, CL_KERNEL_ARG_NAME, 0, NULL, &size) ==
           CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
}

static void out_of_order(void)
{
    cl_command_queue q =
        clCreateCommandQueue(ctx, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE, &err);
    cl_event gate = new_gate(), gated, overtaking, behind_barrier;
    cl_mem m = new_buffer(ctx);
    cl_int one = 1, two = 2, three = 3;
    cl_ulong start, end;
    CHECK(clEnqueueFillBuffer(q, m, &one, 4, 0, BYTES, 1, &gate, &gated));
    CHECK(clEnqueueFillBuffer(q, m, &two, 4, 0, BYTES, 0, NULL, &overtaking));
    CHECK(clEnqueueBarrierWithWaitList(q, 0, NULL, NULL));
    CHECK(clEnqueueFillBuffer(q, m, &three, 4, 0, BYTES, 0, NULL, &behind_barrier));
    ASSERT(status_of(overtaking) == CL_COMPLETE && status_of(behind_barrier) == CL_QUEUED);
    ASSERT(clGetEventProfilingInfo(gated, CL_PROFILING_COMMAND_END, 8, &end, NULL) == CL_PROFILING_INFO_NOT_AVAILABLE);
    open_gate(gate);
    verify(m, COUNT, 3);
    CHECK(clGetEventProfilingInfo(gated, CL_PROFILING_COMMAND_END, 8, &end, NULL));
    CHECK(clGetEventProfilingInfo(behind_barrier, CL_PROFILING_COMMAND_START, 8, &start, NULL));
    ASSERT(end > 0 && end <= start);
}

static void odd_creators(void)
{
    cl_mem shared[] = {clCreateFromGLBuffer(ctx, 0, 5, &err), clCreateFromGLTexture(ctx, 0, 0x0DE1, 0, 6, &err)};
    cl_mem egl = clCreateFromEGLImageKHR(ctx, NULL, NULL, 0, NULL, &err), pipe = clCreatePipe(ctx, 0, 4, 9, NULL, &err);
    cl_event fence = clCreateEventFromGLsyncKHR(ctx, NULL, &err);
    cl_uint name, packets;
    CHECK(clEnqueueAcquireGLObjects(queue, 2, shared, 1, &fence, NULL));
    CHECK(clEnqueueReleaseGLObjects(queue, 2, shared, 0, NULL, NULL));
    CHECK(clEnqueueAcquireEGLObjectsKHR(queue, 1, &egl, 0, NULL, NULL));
    CHECK(clGetGLObjectInfo(shared[1], NULL, &name));
    CHECK(clGetPipeInfo(pipe, CL_PIPE_MAX_PACKETS, sizeof packets, &packets, NULL));
    ASSERT(name == 6 && packets == 9);
}

static void two_platforms(void)
{
    cl_platform_id both[2];
    CHECK(clGetPlatformIDs(2, both, NULL));
    cl_mem (*own)(cl_context, size_t) = clGetExtensionFunctionAddressForPlatform(both[0], "clCreateBufferCLSANTEST");
    cl_mem (*other)(cl_context, size_t) = clGetExtensionFunctionAddressForPlatform(both[1], "clCreateBufferCLSANTEST");
    ASSERT(own != other && !other(ctx, BYTES));
    verify(own(ctx, BYTES), COUNT, 0);
}

static void room_for_one_buffer(void)
{
    cl_mem first = new_buffer(ctx);
    ASSERT(!clCreateBuffer(ctx, 0, BYTES, NULL, &err) && err == CL_MEM_OBJECT_ALLOCATION_FAILURE);
    CHECK(clReleaseMemObject(first));
    ASSERT(new_buffer(ctx) == first);
}

static cl_ulong memory_in_use(void)
{
    cl_device_id device;
    cl_ulong bytes;
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL));
    CHECK(clGetDeviceInfo(device, 0x7C15, sizeof bytes, &bytes, NULL));
    return bytes;
}

static void holds_memory(void)
{
    cl_mem filled = new_buffer(ctx), argument = new_buffer(ctx), replacement = new_buffer(ctx);
    cl_kernel k = new_kernel("bump");
    cl_event event;
    CHECK(clEnqueueFillBuffer(queue, filled, &(int){1}, 4, 0, 4, 0, NULL, &event));
    set_buffer(k, 0, argument);
    CHECK(clReleaseMemObject(filled));
    CHECK(clReleaseMemObject(argument));
    ASSERT(memory_in_use() == 3 * BYTES);
    CHECK(clReleaseEvent(event));
    ASSERT(memory_in_use() == 2 * BYTES);
    set_buffer(k, 0, replacement);
    CHECK(clReleaseMemObject(replacement));
    ASSERT(memory_in_use() == BYTES);
    CHECK(clReleaseKernel(k));
    ASSERT(memory_in_use() == 0);
}

static void CL_CALLBACK say_destroyed(cl_mem buffer, void *unused) { printf("destroyed "); }
static void say_exit(void) { printf("exit "); }

static void leaks_a_buffer(void)
{
    atexit(say_exit);
    CHECK(clSetMemObjectDestructorCallback(new_buffer(ctx), say_destroyed, NULL));
}

static void vendor_functions(void)
{
    cl_platform_id first;
    CHECK(clGetPlatformIDs(1, &first, NULL));
    cl_int (*depth_of)(cl_command_queue, cl_uint *) =
        clGetExtensionFunctionAddressForPlatform(first, "clGetQueueDepthCLSANTEST");
    cl_int (*drain)(cl_command_queue, cl_bool, cl_uint, const cl_event *, cl_event *) =
        clGetExtensionFunctionAddressForPlatform(first, "clEnqueueDrainCLSANTEST");
    cl_event gate = new_gate();
    cl_uint depth;
    CHECK(drain(queue, CL_FALSE, 1, &gate, NULL));
    ASSERT(!depth_of(queue, &depth) && depth == 1);
    open_gate(gate);
    CHECK(drain(queue, CL_TRUE, 0, NULL, NULL));
    ASSERT(!depth_of(queue, &depth) && depth == 0);
}

int main(int argc, char **argv)
{
#define PART(name) if (!strcmp(argv[1], #name)) return name(), teardown()
    setup();
    PART(bad_handles);
    PART(programs);
    PART(no_arg_info);
    PART(out_of_order);
    PART(odd_creators);
    PART(two_platforms);
    PART(room_for_one_buffer);
    PART(holds_memory);
    PART(leaks_a_buffer);
    PART(vendor_functions);
    return 1;
}
