/* NULL has a defined error code, or a meaning, and tests pass it on purpose. */
#include "steps.h"

int main(void)
{
    setup();
    ASSERT(clReleaseMemObject(NULL) == CL_INVALID_MEM_OBJECT);
    ASSERT(clRetainEvent(NULL) == CL_INVALID_EVENT);
    ASSERT(clFinish(NULL) == CL_INVALID_COMMAND_QUEUE);
    ASSERT(!clCreateBuffer(NULL, 0, BYTES, NULL, &err) && err == CL_INVALID_CONTEXT);
    ASSERT(FILL(queue, NULL, 0, 64, NOW, NULL) == CL_INVALID_MEM_OBJECT);

    cl_mem data = clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, NULL), extra = new_buffer(ctx);
    cl_kernel k = new_kernel("add_from");
    CHECK(FILL(queue, data, 0, BYTES, NOW, NULL));
    set_buffer(k, 0, data);
    set_buffer(k, 1, extra);
    CHECK(clReleaseMemObject(extra));
    CHECK(clSetKernelArg(k, 1, sizeof(cl_mem), NULL));
    CHECK(LAUNCH(queue, k, NOW, NULL));
    set_buffer(k, 1, NULL);
    CHECK(LAUNCH(queue, k, NOW, NULL));
    verify(data, COUNT, 9);
    CHECK(clReleaseKernel(k));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
