/* The source of a write changes before the wait, but by a command that is ordered against the write. */
#include "steps.h"

static cl_int staging[COUNT];

int main(void)
{
    setup();
    cl_mem sevens = new_buffer(ctx), target = new_buffer(ctx);
    CHECK(FILL(queue, sevens, 0, BYTES, NOW, NULL));

    /* A read fills the source before the write. */
    cl_event gate = new_gate();
    CHECK(clEnqueueReadBuffer(queue, sevens, CL_FALSE, 0, BYTES, staging, AFTER(gate), NULL));
    CHECK(clEnqueueWriteBuffer(queue, target, CL_FALSE, 0, BYTES, staging, NOW, NULL));
    open_gate(gate);
    verify(target, COUNT, 7);

    /* A blocking read reuses it after the write. */
    memset(staging, 0, BYTES);
    CHECK(clEnqueueWriteBuffer(queue, target, CL_FALSE, 0, BYTES, staging, NOW, NULL));
    CHECK(clEnqueueReadBuffer(queue, sevens, CL_TRUE, 0, BYTES, staging, NOW, NULL));

    /* A kernel writes it as a buffer's storage. */
    cl_mem alias = made(clCreateBuffer(ctx, CL_MEM_USE_HOST_PTR, BYTES, staging, &err));
    cl_kernel k = new_kernel("bump");
    set_buffer(k, 0, alias);
    CHECK(clEnqueueWriteBuffer(queue, target, CL_FALSE, 0, BYTES, staging, NOW, NULL));
    CHECK(LAUNCH(queue, k, NOW, NULL));
    CHECK(clFinish(queue));

    CHECK(clReleaseKernel(k));
    CHECK(clReleaseMemObject(alias));
    CHECK(clReleaseMemObject(sevens));
    CHECK(clReleaseMemObject(target));
    return teardown();
}
