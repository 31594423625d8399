/* A pipe is a memory object with a query of its own. */
#include "steps.h"

int main(void)
{
    setup();
    need(device_number(CL_DEVICE_MAX_PIPE_ARGS) > 0, "pipes");
    cl_mem packets = made(clCreatePipe(ctx, 0, 4, 16, NULL, &err));
    if (IS_FIXED)
        CHECK(clRetainMemObject(packets));
    CHECK(clReleaseMemObject(packets));
    cl_uint size;
    TRY(clGetPipeInfo(packets, CL_PIPE_PACKET_SIZE, sizeof size, &size, NULL)); // expect: use-after-release
    if (IS_FIXED)
        CHECK(clReleaseMemObject(packets));
    return teardown();
}
