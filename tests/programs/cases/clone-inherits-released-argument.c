/* A clone is an object of its own, and starts with a copy of the original's arguments. */
#include "steps.h"

int main(void)
{
    setup();
    need_version(2, 1);
    cl_kernel original = new_kernel("bump");
    cl_mem first = new_buffer(ctx), second = new_buffer(ctx);
    set_buffer(original, 0, first);
    cl_kernel clone = made(clCloneKernel(original, &err)); // expect: leak
    set_buffer(original, 0, second);
    CHECK(clReleaseMemObject(first));
    CHECK(LAUNCH(queue, original, NOW, NULL));
    CHECK(clReleaseKernel(original));
    if (IS_FIXED)
        set_buffer(clone, 0, second);
    TRY(LAUNCH(queue, clone, NOW, NULL)); // expect: dangling-kernel-arg
    verify(second, COUNT, IS_FIXED ? 2 : 1);
    if (IS_FIXED)
        CHECK(clReleaseKernel(clone));
    CHECK(clReleaseMemObject(second));
    return teardown();
}
