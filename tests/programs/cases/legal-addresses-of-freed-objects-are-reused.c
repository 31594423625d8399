/* The C library hands the memory of freed objects and allocations to the program, which may use it as it likes. */
#include "steps.h"

static void *pieces[8];

int main(void)
{
    setup();
    need_svm();
    cl_mem data = new_buffer(ctx);
    for (int round = 0; round < 1500; round++) {
        clSVMFree(ctx, clSVMAlloc(ctx, CL_MEM_READ_WRITE, 4096 + 16 * (round % 500), 0));
        cl_event event = new_gate();
        for (int i = 0; i < 8; i++)
            pieces[i] = calloc(1, 1100 + 16 * (round % 7));
        open_gate(event);
        for (int i = 0; i < 8; i++)
            CHECK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, 64, pieces[i], NOW, NULL));
        for (int i = 0; i < 8; i++)
            free(pieces[i]);
    }

    /* As if malloc had returned the address of a deleted buffer. */
    cl_kernel k = new_kernel("tag");
    cl_ulong number = (cl_ulong)data;
    CHECK(clReleaseMemObject(data));
    CHECK(clSetKernelArg(k, 1, sizeof number, &number));
    CHECK(clReleaseKernel(k));
    return teardown();
}
