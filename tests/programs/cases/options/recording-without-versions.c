/* Records a fill, whose signature depends on a version that a driver before OpenCL 3.0 does not tell. */
#include "../extensions.h"

int main(void)
{
    setup();
    need_command_buffers();
    cl_int (*fill)(void *, cl_command_queue, const cl_ulong *, cl_mem, const void *, size_t, size_t, size_t, cl_uint,
                   const cl_uint *, cl_uint *, void **) = extension_function("clCommandFillBufferKHR");
    extension_function("clCommandCopyBufferKHR");
    cl_mem data = new_buffer(ctx);
    void *recording = made(recorder.create(1, &queue, NULL, &err));
    CHECK(fill(recording, NULL, NULL, data, &SEVEN, sizeof SEVEN, 0, BYTES, NOW, NULL, NULL));
    CHECK(recorder.finalize(recording));
    CHECK(REPLAY(recording));
    verify(data, COUNT, SEVEN);
    CHECK(recorder.release(recording));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
