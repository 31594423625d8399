/* A list of devices does not make a semaphore external, so its signal proves nothing until someone waits. */
#include "extensions.h"

int main(void)
{
    setup();
    need_test_driver();
    void *(*create)(cl_context, const cl_ulong *, cl_int *) = extension_function("clCreateSemaphoreWithPropertiesKHR");
    cl_int (*release)(void *) = extension_function("clReleaseSemaphoreKHR");
    cl_int (*signal)(cl_command_queue, cl_uint, void **, const cl_ulong *, WAITS) =
        extension_function("clEnqueueSignalSemaphoresKHR");
    const cl_ulong binary_on_one_device[] = {0x203D, 1, 0x2053, (cl_ulong)device, 0, 0};

    void *ready = made(create(ctx, binary_on_one_device, &err)), *memory = new_svm();
    CHECK(FILL_SVM(queue, memory, NOW, NULL));
    /* Nor does a buffer on host memory in its wait list. */
    static cl_int storage[COUNT];
    cl_event filled;
    cl_mem on_host = made(clCreateBuffer(ctx, CL_MEM_USE_HOST_PTR, BYTES, storage, &err));
    CHECK(FILL(queue, on_host, 0, 64, NOW, &filled));
    CHECK(signal(queue, 1, &ready, NULL, AFTER(filled), NULL));
    if (IS_FIXED)
        CHECK(clFinish(queue));
    clSVMFree(ctx, memory); // expect: free-in-flight
    CHECK(clFinish(queue));
    CHECK(clReleaseEvent(filled));
    CHECK(clReleaseMemObject(on_host));
    CHECK(release(ready));
    return teardown();
}
