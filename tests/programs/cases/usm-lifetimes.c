/* Any pointer into a USM allocation names it. Only the blocking free waits for the commands that use it. */
#include "extensions.h"

int main(void)
{
    setup();
    need_usm();
    char *memory = NEW_USM();
    CHECK(FILL_USM(queue, memory + 1024, NOW, NULL));
    TRY((IS_FIXED ? usm.wait_and_free : usm.free)(ctx, memory)); // expect: free-in-flight
    CHECK(clFinish(queue));

    memory = NEW_USM();
    TRY(usm.free(ctx, IS_FIXED ? memory : memory + 64)); // expect: invalid-free

    cl_kernel k = new_kernel("add_from");
    cl_mem total = new_buffer(ctx);
    char *stale = NEW_USM(), *fresh = NEW_USM();
    set_buffer(k, 0, total);
    CHECK(usm.set_argument(k, 1, stale));
    CHECK(usm.free(ctx, stale));
    if (IS_FIXED)
        CHECK(usm.set_argument(k, 1, fresh));
    TRY(LAUNCH(queue, k, NOW, NULL)); // expect: use-after-free
    TRY(FILL_USM(queue, (IS_FIXED ? fresh : stale) + 128, NOW, NULL)); // expect: use-after-free
    CHECK(clFinish(queue));
    CHECK(usm.free(ctx, fresh));

    memory = NEW_USM(); // expect: leak
    if (IS_FIXED)
        CHECK(usm.free(ctx, memory));
    CHECK(clReleaseKernel(k));
    CHECK(clReleaseMemObject(total));
    return teardown();
}
