/* A wait on a semaphore follows its signal, so finishing one queue covers the other's work. */
#include "extensions.h"

int main(void)
{
    setup();
    need_test_driver();
    void *(*create)(cl_context, const cl_ulong *, cl_int *) = extension_function("clCreateSemaphoreWithPropertiesKHR");
    cl_int (*release)(void *) = extension_function("clReleaseSemaphoreKHR");
    typedef cl_int enqueue(cl_command_queue, cl_uint, void **, const cl_ulong *, WAITS);
    enqueue *signal = extension_function("clEnqueueSignalSemaphoresKHR");
    enqueue *wait = extension_function("clEnqueueWaitSemaphoresKHR");
    const cl_ulong binary[] = {0x203D, 1, 0};

    void *ready = made(create(ctx, binary, &err)); // expect: leak
    void *memory = new_svm();
    cl_command_queue consumer = new_queue(ctx);
    CHECK(FILL_SVM(queue, memory, NOW, NULL));
    CHECK(signal(queue, 1, &ready, NULL, NOW, NULL));
    CHECK(wait(consumer, 1, &ready, NULL, NOW, NULL));
    close_queue(consumer);
    clSVMFree(ctx, memory);

    void *spare = made(create(ctx, binary, &err));
    CHECK(release(spare));
    TRY(signal(queue, 1, IS_FIXED ? &ready : &spare, NULL, NOW, NULL)); // expect: use-after-release
    if (IS_FIXED)
        CHECK(release(ready));
    return teardown();
}
