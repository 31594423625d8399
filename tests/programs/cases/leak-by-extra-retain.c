/* A wrapper retains a handle that it was meant to take over. The report must show the retain. */
#include "steps.h"

int main(void)
{
    setup();
    cl_mem data = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err)); // expect: leak
    if (!IS_FIXED)
        CHECK(clRetainMemObject(data));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
