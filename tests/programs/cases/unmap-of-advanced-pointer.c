/* The loop moves the mapped pointer, which is then unmapped. That the mapping stays open is no second bug. */
#include "steps.h"

int main(void)
{
    setup();
    cl_mem data = new_buffer(ctx);
    cl_int *start = MAP(queue, data, CL_MAP_WRITE, 0, BYTES), *cursor = start;
    for (int i = 0; i < COUNT; i++)
        *cursor++ = i;
    TRY(clEnqueueUnmapMemObject(queue, data, IS_FIXED ? start : cursor, NOW, NULL)); // expect: invalid-unmap
    CHECK(FILL(queue, data, 0, 64, NOW, NULL));
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
