/* Only the mapped bytes are off limits, whichever of a buffer and its sub-buffers names them. */
#include "steps.h"

#define HALF (BYTES / 2)

int main(void)
{
    static char got[BYTES];
    setup();
    cl_mem whole = new_buffer(ctx), front = SUB_BUFFER(whole, 0, HALF), back = SUB_BUFFER(whole, HALF, HALF);

    void *mapped = MAP(queue, whole, CL_MAP_READ, HALF, HALF);
    CHECK(clEnqueueReadBuffer(queue, whole, CL_TRUE, 0, BYTES, got, NOW, NULL));
    CHECK(FILL(queue, whole, 0, HALF, NOW, NULL));
    TRY(FILL(queue, whole, IS_FIXED ? 0 : 4, HALF, NOW, NULL)); // expect: use-while-mapped
    TRY(FILL(queue, IS_FIXED ? front : back, 0, 64, NOW, NULL)); // expect: use-while-mapped
    CHECK(clEnqueueUnmapMemObject(queue, whole, mapped, NOW, NULL));

    mapped = MAP(queue, back, CL_MAP_WRITE, 0, 64);
    CHECK(clEnqueueReadBuffer(queue, front, CL_TRUE, 0, HALF, got, NOW, NULL));
    TRY(clEnqueueReadBuffer(queue, whole, CL_TRUE, HALF + (IS_FIXED ? 64 : 60), 64, got, NOW, NULL)); // expect: use-while-mapped
    CHECK(clEnqueueUnmapMemObject(queue, back, mapped, NOW, NULL));

    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(front));
    CHECK(clReleaseMemObject(back));
    CHECK(clReleaseMemObject(whole));
    return teardown();
}
