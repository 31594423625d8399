/* A vendor function that clsan does not know makes a buffer. Its handle is adopted, and other objects are
 * still checked. */
#include "steps.h"

int main(void)
{
    setup();
    need_test_driver();
    cl_mem (*create)(cl_context, size_t) = extension_function("clCreateBufferCLSANTEST");
    cl_mem foreign = create(ctx, BYTES), known = new_buffer(ctx);
    cl_kernel k = new_kernel("bump");
    CHECK(FILL(queue, foreign, 0, BYTES, NOW, NULL));
    set_buffer(k, 0, foreign);
    CHECK(LAUNCH(queue, k, NOW, NULL));
    verify(foreign, COUNT, 8);
    CHECK(clReleaseKernel(k));
    CHECK(clRetainMemObject(foreign));
    CHECK(clReleaseMemObject(foreign));
    CHECK(clReleaseMemObject(foreign));

    /* The count query empties the quarantine, so that the next one may get a known object's address. */
    cl_uint count;
    CHECK(clReleaseMemObject(new_buffer(ctx)));
    CHECK(clGetMemObjectInfo(known, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL));
    foreign = create(ctx, BYTES);
    CHECK(clEnqueueCopyBuffer(queue, known, foreign, 0, 0, BYTES, NOW, NULL));
    verify(foreign, COUNT, 0);
    CHECK(clReleaseMemObject(foreign));

    if (!IS_FIXED)
        CHECK(clReleaseMemObject(known));
    TRY(clReleaseMemObject(known)); // expect: double-release
    return teardown();
}
