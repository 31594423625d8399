/* A released buffer must live for its sub-buffer, and for a command that has not started. */
#include "slow.h"

int main(void)
{
    setup();
    cl_mem whole = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err)); // expect: driver-early-destruction
    cl_mem part = SUB_BUFFER(whole, 0, 1024);
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseMemObject(part));

    cl_mem data = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err));
    cl_event filled;
    enqueue_slow_kernel(queue);
    CHECK(FILL(queue, data, 0, 64, NOW, &filled));
    CHECK(clReleaseMemObject(data)); // expect: driver-early-destruction
    wait_and_release(filled);
    return teardown();
}
