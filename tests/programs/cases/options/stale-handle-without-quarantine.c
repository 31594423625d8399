/* The stale handle's release takes the new buffer's reference. Only the earlier owner's history explains the
 * finding that follows. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_mem stale = new_buffer(ctx);
    CHECK(clReleaseMemObject(stale));
    cl_mem fresh = new_buffer(ctx);
    ASSERT(fresh == stale);
    CHECK(clReleaseMemObject(stale));
    TRY(clReleaseMemObject(fresh)); // expect: double-release
    return teardown();
}
