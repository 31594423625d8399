/* An update replaces a recorded argument: the old buffer may then go, and the new one must stay. */
#include "extensions.h"

int main(void)
{
    setup();
    need_test_driver();
    need_command_buffers();
    cl_int (*update)(void *, cl_uint, const cl_uint *, const void **) = extension_function("clUpdateMutableCommandsKHR");
    cl_kernel k = new_kernel("bump");
    cl_mem first = new_buffer(ctx), second = new_buffer(ctx);
    set_buffer(k, 0, first);
    void *recording = made(recorder.create(1, &queue, NULL, &err)), *command;
    CHECK(RECORD(recording, k, &command));
    CHECK(recorder.finalize(recording));

    struct argument replacement = {0, sizeof second, &second};
    struct dispatch_config config = {.command = command, .counts = {1}, .lists = {&replacement}};
    CHECK(update(recording, 1, (cl_uint[]){0}, (const void *[]){&config}));
    CHECK(clReleaseMemObject(first));
    CHECK(REPLAY(recording));
    verify(second, COUNT, 1);
    if (!IS_FIXED)
        CHECK(clReleaseMemObject(second));
    TRY(REPLAY(recording)); // expect: dangling-kernel-arg
    CHECK(clFinish(queue));

    CHECK(recorder.release(recording));
    CHECK(clReleaseKernel(k));
    if (IS_FIXED)
        CHECK(clReleaseMemObject(second));
    return teardown();
}
