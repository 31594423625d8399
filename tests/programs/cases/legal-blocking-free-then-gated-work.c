/* A blocking free that the layer made later, at the count query, would wait for the gated launch. */
#include "case.h"

int main(void)
{
    setup();
    void *(*allocate)(cl_context, void *, size_t, cl_uint, cl_int *) = extension_function("clHostMemAllocINTEL");
    cl_int (*blocking_free)(cl_context, void *) = extension_function("clMemBlockingFreeINTEL");
    CHECK(blocking_free(ctx, allocate(ctx, NULL, BYTES, 0, &err)));

    size_t n = COUNT;
    cl_uint count;
    cl_kernel kernel = new_kernel("bump");
    cl_mem data = new_buffer(ctx);
    cl_event gate = new_gate();
    set_buffer(kernel, 0, data);
    clSetKernelExecInfo(kernel, 0x4200 /* indirect host access */, sizeof(cl_bool), &(cl_bool){CL_TRUE});
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &n, NULL, 1, &gate, NULL));
    CHECK(clGetMemObjectInfo(data, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL));
    open_gate(gate);
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
