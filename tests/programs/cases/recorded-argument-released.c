/* A command buffer holds its kernels but not their arguments, which must be alive when it records and replays. */
#include "extensions.h"

int main(void)
{
    setup();
    need_command_buffers();
    cl_kernel k = new_kernel("bump");
    cl_mem data = new_buffer(ctx);
    set_buffer(k, 0, data);
    void *recording = made(recorder.create(1, &queue, NULL, &err)), *second = made(recorder.create(1, &queue, NULL, &err));
    CHECK(RECORD(recording, k, NULL));
    CHECK(recorder.finalize(recording));
    CHECK(REPLAY(recording));
    verify(data, COUNT, 1);
    if (!IS_FIXED)
        CHECK(clReleaseMemObject(data));
    TRY(RECORD(second, k, NULL)); // expect: dangling-kernel-arg
    CHECK(clReleaseKernel(k));
    TRY(REPLAY(recording)); // expect: dangling-kernel-arg
    CHECK(clFinish(queue));
    CHECK(recorder.release(recording));
    CHECK(recorder.release(second));
    if (IS_FIXED)
        CHECK(clReleaseMemObject(data));
    return teardown();
}
