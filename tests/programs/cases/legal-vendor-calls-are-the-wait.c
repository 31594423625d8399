/* Each allocation is freed after a vendor's way to wait, and no other. */
#include "extensions.h"

#define THREAD_LOCAL_EXEC_ENABLE ((cl_command_queue_properties)1 << 31)

static void *busy_allocation(cl_command_queue q)
{
    void *memory = new_svm();
    CHECK(FILL_SVM(q, memory, NOW, NULL));
    return memory;
}

int main(void)
{
    setup();
    need_test_driver();
    cl_int (*read_variable)(cl_command_queue, cl_program, const char *, cl_bool, size_t, size_t, void *, WAITS) =
        extension_function("clEnqueueReadGlobalVariableINTEL");
    cl_int (*unknown_enqueue)(cl_command_queue, cl_bool, WAITS) = extension_function("clEnqueueDrainCLSANTEST");
    shared_program = build_program(ctx, SOURCE);

    cl_int total;
    void *memory = busy_allocation(queue);
    CHECK(read_variable(queue, shared_program, "total", CL_TRUE, sizeof total, 0, &total, NOW, NULL));
    clSVMFree(ctx, memory);

    cl_command_queue on_this_thread = queue_with(THREAD_LOCAL_EXEC_ENABLE);
    clSVMFree(ctx, busy_allocation(on_this_thread));
    CHECK(clReleaseCommandQueue(on_this_thread));

    memory = busy_allocation(queue);
    CHECK(unknown_enqueue(queue, CL_TRUE, NOW, NULL));
    clSVMFree(ctx, memory);

    cl_event done;
    memory = busy_allocation(queue);
    CHECK(unknown_enqueue(queue, CL_FALSE, NOW, &done));
    wait_and_release(done);
    clSVMFree(ctx, memory);
    return teardown_without_waiting();
}
