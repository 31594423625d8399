/* A frame is read back without blocking, and the host looks at its middle after a flush, which waits for nothing. */
// flags: --guard-host
#include "case.h"

#define PIXELS (256 * 1024)

int main(void)
{
    setup();
    cl_int colour = 5, *frame = calloc(PIXELS, sizeof *frame);
    ASSERT(frame);
    cl_mem canvas = clCreateBuffer(ctx, CL_MEM_READ_WRITE, PIXELS * sizeof *frame, NULL, &err);
    CHECK(err);
    CHECK(clEnqueueFillBuffer(queue, canvas, &colour, sizeof colour, 0, PIXELS * sizeof *frame, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, canvas, CL_FALSE, 0, PIXELS * sizeof *frame, frame, 0, NULL, NULL));
#ifdef FIXED
    CHECK(clFinish(queue));
#else
    CHECK(clFlush(queue));
#endif
    cl_int seen = *(volatile cl_int *)&frame[PIXELS / 2]; // expect: host-access
    TRY(seen != colour);

    CHECK(clFinish(queue));
    TRY(frame[0] != colour || frame[PIXELS - 1] != colour);
    free(frame);
    CHECK(clReleaseMemObject(canvas));
    return teardown();
}
