/* A released buffer must live for its sub-buffer. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_mem whole = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err)); // expect: driver-early-destruction
    cl_mem part = SUB_BUFFER(whole, 0, 1024);
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseMemObject(part));
    return teardown();
}
