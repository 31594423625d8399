/* A dozen commands are a backlog if each keeps a large released buffer. One such buffer is none. */
#include "steps.h"

#define MIB (1 << 20)

int main(void)
{
    setup();
    cl_mem huge = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, 130 * MIB, NULL, &err));
    CHECK(FILL(queue, huge, 0, 64, NOW, NULL));
    CHECK(clReleaseMemObject(huge));
    for (int i = 0; i < 5; i++)
        CHECK(clEnqueueMarkerWithWaitList(queue, NOW, NULL));
    CHECK(clFinish(queue));

    for (int step = 0; step < 12; step++) {
        cl_mem frame = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, 16 * MIB, NULL, &err));
        CHECK(FILL(queue, frame, 0, 64, NOW, NULL)); // expect: backlog
        CHECK(clReleaseMemObject(frame));
        if (IS_FIXED && step % 4 == 3)
            CHECK(clFinish(queue));
    }
    return teardown();
}
