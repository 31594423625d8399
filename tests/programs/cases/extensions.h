/* Extension functions, declared here because the installed headers may have other versions of them. */
#ifndef EXTENSIONS_H
#define EXTENSIONS_H

#include "steps.h"

#define WAITS cl_uint, const cl_event *, cl_event *

static struct {
    void *(*create)(cl_uint, const cl_command_queue *, const cl_ulong *, cl_int *);
    cl_int (*launch)(void *, cl_command_queue, const cl_ulong *, cl_kernel, cl_uint, const size_t *, const size_t *,
                     const size_t *, cl_uint, const cl_uint *, cl_uint *, void **);
    cl_int (*finalize)(void *);
    cl_int (*replay)(cl_uint, cl_command_queue *, void *, WAITS);
    cl_int (*release)(void *);
} recorder;

/* For clUpdateMutableCommandsKHR. */
struct argument {
    cl_uint index;
    size_t size;
    const void *value;
};

struct dispatch_config {
    void *command;
    cl_uint counts[3], dimensions;
    const struct argument *lists[3];
    const size_t *work_sizes[3];
};

#define RECORD(recording, k, command) recorder.launch(recording, NULL, NULL, k, 1, NULL, &ITEMS, NULL, NOW, NULL, command)
#define REPLAY(recording) recorder.replay(0, NULL, recording, NOW, NULL)

static inline void need_command_buffers(void)
{
    need_extension("cl_khr_command_buffer");
    recorder.create = extension_function("clCreateCommandBufferKHR");
    recorder.launch = extension_function("clCommandNDRangeKernelKHR");
    recorder.finalize = extension_function("clFinalizeCommandBufferKHR");
    recorder.replay = extension_function("clEnqueueCommandBufferKHR");
    recorder.release = extension_function("clReleaseCommandBufferKHR");
}

static struct {
    void *(*allocate)(cl_context, const cl_ulong *, size_t, cl_uint, cl_int *);
    cl_int (*free)(cl_context, void *);
    cl_int (*wait_and_free)(cl_context, void *);
    cl_int (*set_argument)(cl_kernel, cl_uint, const void *);
    cl_int (*fill)(cl_command_queue, void *, const void *, size_t, size_t, WAITS);
} usm;

#define NEW_USM() made(usm.allocate(ctx, NULL, BYTES, 0, &err))
#define FILL_USM(q, p, ...) usm.fill(q, p, &SEVEN, sizeof SEVEN, 64, __VA_ARGS__)

static inline void need_usm(void)
{
    need_extension("cl_intel_unified_shared_memory");
    usm.allocate = extension_function("clHostMemAllocINTEL");
    usm.free = extension_function("clMemFreeINTEL");
    usm.wait_and_free = extension_function("clMemBlockingFreeINTEL");
    usm.set_argument = extension_function("clSetKernelArgMemPointerINTEL");
    usm.fill = extension_function("clEnqueueMemFillINTEL");
}

#endif
