/* Each buffer is used through a sub-buffer, and both are released with no wait. */
#include "case.h"

int main(void)
{
    setup();
    for (cl_int step = 0; step < 20; step++) {
        cl_buffer_region front = {0, BYTES};
        cl_mem whole = clCreateBuffer(ctx, CL_MEM_READ_WRITE, 8 << 20, NULL, &err);
        cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &front, &err);
        CHECK(clEnqueueFillBuffer(queue, part, &step, sizeof step, 0, BYTES, 0, NULL, NULL)); // expect: backlog
        CHECK(clReleaseMemObject(part));
        CHECK(clReleaseMemObject(whole));
#ifdef FIXED
        CHECK(clFinish(queue));
#endif
    }
    return teardown();
}
