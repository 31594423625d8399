/* A function that is only looked up weakens no check, and one that is called only those that it could affect. */
#include "extensions.h"

int main(void)
{
    setup();
    need_test_driver();
    cl_mem (*create)(cl_context, size_t) = extension_function("clCreateBufferCLSANTEST");
    cl_int (*enqueue)(cl_command_queue, cl_bool, WAITS) = extension_function("clEnqueueDrainCLSANTEST");
    cl_int (*query)(cl_command_queue, cl_uint *) = extension_function("clGetQueueDepthCLSANTEST");

    cl_uint depth;
    void *memory = new_svm();
    CHECK(FILL_SVM(queue, memory, NOW, NULL));
    CHECK(query(queue, &depth));
    if (IS_FIXED)
        CHECK(clFinish(queue));
    clSVMFree(ctx, memory); // expect: free-in-flight
    CHECK(clFinish(queue));

    cl_mem released = new_buffer(ctx), kept = new_buffer(ctx), spare = new_buffer(ctx);
    CHECK(clReleaseMemObject(released) | clReleaseMemObject(spare)); /* `create` may reuse the last address. */
    CHECK(enqueue(queue, CL_TRUE, NOW, NULL));
    TRY(FILL(queue, IS_FIXED ? kept : released, 0, 64, NOW, NULL)); // expect: use-after-release

    CHECK(clReleaseMemObject(create(ctx, BYTES)));
    TRY(FILL(queue, IS_FIXED ? kept : released, 0, 64, NOW, NULL)); // expect: use-after-release
    TRY(clReleaseMemObject(IS_FIXED ? kept : (cl_mem)&depth)); // expect: invalid-handle
    clSVMFree(ctx, IS_FIXED ? new_svm() : memory); // expect: invalid-free
    if (!IS_FIXED)
        CHECK(clReleaseMemObject(kept));
    return teardown();
}
