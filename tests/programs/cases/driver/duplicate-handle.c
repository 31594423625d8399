/* Two buffers are made and released. If they are one, the second release is not the application's fault. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_mem first = new_buffer(ctx);
    cl_mem second = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err)); // expect: driver-duplicate-handle
    CHECK(clReleaseMemObject(first));
    CHECK(clReleaseMemObject(second));
    return teardown();
}
