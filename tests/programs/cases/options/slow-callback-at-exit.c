/* The program ends while its own callback holds up the driver's other callbacks, for a moment or for good. */
#include "../steps.h"

static void CL_CALLBACK dawdle(cl_mem destroyed, void *has_begun)
{
    atomic_store((atomic_int *)has_begun, 1);
    usleep(IS_FIXED ? 300 * 1000 : 1000 * 1000 * 1000);
}

int main(void)
{
    static atomic_int has_begun;
    setup();
    cl_mem data = new_buffer(ctx);
    CHECK(clSetMemObjectDestructorCallback(data, dawdle, &has_begun));
    CHECK(clReleaseMemObject(data));
    await_flag(&has_begun);
    return teardown();
}
