/* Each map takes one unmap, also when two maps return the same pointer. */
#include "steps.h"

int main(void)
{
    setup();
    cl_mem data = new_buffer(ctx);
    void *first = MAP(queue, data, CL_MAP_READ, 0, BYTES);
    void *second = IS_FIXED ? MAP(queue, data, CL_MAP_READ, 0, BYTES) : first;
    CHECK(clEnqueueUnmapMemObject(queue, data, first, NOW, NULL));
    if (IS_FIXED)
        CHECK(clFinish(queue));
    TRY(clEnqueueUnmapMemObject(queue, data, second, NOW, NULL)); // expect: invalid-unmap
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
