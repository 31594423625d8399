/* Pairs of unordered commands. A line that ends in a level must draw a race of that level, and no other line any. */
#include "cases/extensions.h"

static const char *const KERNELS =
    "kernel void each(global int *v) { v[get_global_id(0)] = 1; }\n"
    "kernel void up_to(global int *v, int n) { int i = get_global_id(0); if (i < n) v[i] = 1; }\n"
    "kernel void from(global int *v, int n) { v[n + get_global_id(0)] = 1; }\n"
    "kernel void count(global int *v) { atomic_inc(v); }\n"
    "kernel void look(global int *v) { volatile int seen = v[get_global_id(0)]; }\n"
    "kernel void look_const(global const int *v) { volatile int seen = v[get_global_id(0)]; }\n"
    "kernel void ignore(global int *v) { }\n";

static cl_command_queue other;
static cl_mem data;
static cl_int host[COUNT];

static cl_int launch(cl_command_queue q, const char *name, size_t first, size_t items)
{
    cl_int zero = 0;
    cl_kernel k = new_kernel(name);
    set_buffer(k, 0, data);
    clSetKernelArg(k, 1, sizeof zero, &zero);
    cl_int status = clEnqueueNDRangeKernel(q, k, 1, &first, &items, NULL, NOW, NULL);
    CHECK(clReleaseKernel(k));
    return status;
}

/* Starts a pair with a new buffer. */
static void next(cl_mem_flags flags)
{
    CHECK(clFinish(queue));
    CHECK(clFinish(other));
    if (data)
        CHECK(clReleaseMemObject(data));
    data = made(clCreateBuffer(ctx, flags, BYTES, NULL, &err));
}

static void after_launch(cl_mem_flags flags, const char *name, size_t items)
{
    next(flags);
    CHECK(launch(queue, name, 0, items));
}

#define READ(first, count) CHECK(clEnqueueReadBuffer(other, data, CL_TRUE, 4 * (first), 4 * (count), host, NOW, NULL))

static void by_source(void)
{
    after_launch(0, "each", COUNT / 2);
    READ(COUNT / 2, COUNT / 2);
    READ(COUNT / 2 - 1, 1); // warning
    after_launch(0, "up_to", COUNT);
    READ(0, 1); // warning
    READ(COUNT - 1, 1); // note
    after_launch(0, "from", COUNT);
    READ(0, COUNT); // warning
    READ(0, 1); // note
    after_launch(0, "count", COUNT);
    CHECK(launch(other, "count", 0, COUNT));
    READ(0, COUNT); // warning
    after_launch(0, "ignore", COUNT);
    CHECK(FILL(other, data, 0, BYTES, NOW, NULL));
    after_launch(0, "look", COUNT);
    READ(0, COUNT);
    CHECK(FILL(other, data, 0, BYTES, NOW, NULL)); // warning
    next(0);
    CHECK(FILL(queue, data, 0, 4, NOW, NULL));
    READ(0, COUNT); // error
    /* The driver refuses this one, so it touches nothing. */
    ASSERT(clEnqueueReadBuffer(other, data, CL_TRUE, 0, 2 * BYTES, host, NOW, NULL) == CL_INVALID_VALUE);
}

static void by_flags_and_qualifiers(void)
{
    after_launch(0, "each", COUNT);
    READ(0, COUNT); // note
    after_launch(CL_MEM_WRITE_ONLY, "each", COUNT);
    READ(0, COUNT); // warning
    after_launch(CL_MEM_READ_ONLY, "look", COUNT);
    READ(0, COUNT);
    after_launch(0, "look_const", COUNT);
    READ(0, COUNT);
    CHECK(FILL(other, data, 0, BYTES, NOW, NULL)); // warning
}

static void by_linked_source(void)
{
    after_launch(0, "each", COUNT);
    READ(0, COUNT); // warning
}

static void replay(void)
{
    next(0);
    cl_kernel k = new_kernel("each");
    set_buffer(k, 0, data);
    void *recording = made(recorder.create(1, &queue, NULL, &err));
    CHECK(RECORD(recording, k, NULL));
    CHECK(recorder.finalize(recording));
    CHECK(FILL(other, data, 8, 4, NOW, NULL));
    CHECK(REPLAY(recording)); // warning
    next(0);
    CHECK(recorder.release(recording));
    CHECK(clReleaseKernel(k));
}

static void pointers(void)
{
    char *unified = NEW_USM(), *fine = clSVMAlloc(ctx, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES, 0);
    CHECK(FILL_USM(queue, unified, NOW, NULL));
    CHECK(FILL_USM(other, unified + 64, NOW, NULL));
    CHECK(FILL_USM(other, unified + 32, NOW, NULL)); // error
    CHECK(FILL_SVM(queue, fine, NOW, NULL));
    CHECK(FILL_SVM(other, fine, NOW, NULL));
    next(0);
    CHECK(usm.free(ctx, unified));
    clSVMFree(ctx, fine);
}

static void semaphores(void)
{
    void *(*create)(cl_context, const cl_ulong *, cl_int *) = extension_function("clCreateSemaphoreWithPropertiesKHR");
    cl_int (*release)(void *) = extension_function("clReleaseSemaphoreKHR");
    typedef cl_int enqueue(cl_command_queue, cl_uint, void **, const cl_ulong *, WAITS);
    enqueue *signal = extension_function("clEnqueueSignalSemaphoresKHR");
    enqueue *wait = extension_function("clEnqueueWaitSemaphoresKHR");
    void *ready = made(create(ctx, (cl_ulong[]){0x203D, 1, 0}, &err));
    CHECK(FILL(queue, data, 0, 4, NOW, NULL));
    CHECK(signal(queue, 1, &ready, NULL, NOW, NULL));
    CHECK(FILL(queue, data, 4, 4, NOW, NULL));
    CHECK(wait(other, 1, &ready, NULL, NOW, NULL));
    READ(0, 1);
    READ(1, 1); // error
    next(0);
    CHECK(wait(other, 1, &ready, NULL, NOW, NULL));
    CHECK(FILL(other, data, 0, 4, NOW, NULL));
    CHECK(FILL(queue, data, 0, 4, NOW, NULL));
    CHECK(signal(queue, 1, &ready, NULL, NOW, NULL));
    next(0);
    CHECK(release(ready));
}

static void use_program(cl_program program)
{
    if (shared_program)
        CHECK(clReleaseProgram(shared_program));
    shared_program = program;
}

int main(void)
{
    setup();
    need_command_buffers();
    need_usm();
    other = new_queue(ctx);
    use_program(build_program(ctx, KERNELS));
    by_source();
    replay();
    pointers();
    semaphores();

    /* The test driver's binaries are source text. */
    const char *text = KERNELS;
    size_t size = strlen(text);
    use_program(made(clCreateProgramWithBinary(ctx, 1, &device, &size, (const unsigned char **)&text, NULL, &err)));
    CHECK(clBuildProgram(shared_program, 0, NULL, "", NULL, NULL));
    by_flags_and_qualifiers();

    use_program(made(clCreateProgramWithSource(ctx, 1, &text, NULL, &err)));
    CHECK(clCompileProgram(shared_program, 0, NULL, "", 0, NULL, NULL, NULL, NULL));
    use_program(made(clLinkProgram(ctx, 0, NULL, "", 1, &shared_program, NULL, NULL, &err)));
    by_linked_source();

    close_queue(other);
    CHECK(clReleaseMemObject(data));
    return teardown();
}
