/* Its sub-buffer is released too, so the buffer lasts only as long as the fill. */
#include "steps.h"

int main(void)
{
    setup();
    size_t size;
    cl_mem whole = new_buffer(ctx), part = SUB_BUFFER(whole, 0, 1024);
    CHECK(FILL(queue, part, 0, 1024, NOW, NULL));
    CHECK(clReleaseMemObject(part));
    if (!IS_FIXED)
        CHECK(clReleaseMemObject(whole));
    TRY(clGetMemObjectInfo(whole, CL_MEM_SIZE, sizeof size, &size, NULL)); // expect: use-after-release
    if (IS_FIXED)
        CHECK(clReleaseMemObject(whole));
    return teardown();
}
