/* One thread enqueues, a second waits, and the first then frees. Others work in contexts of their own. */
#include "steps.h"

static void *finish(void *unused)
{
    CHECK(clFinish(queue));
    return NULL;
}

static void *work_apart(void *context)
{
    cl_int status;
    cl_command_queue own = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);
    for (int round = 0; round < 300; round++) {
        cl_mem data = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, &status);
        CHECK(status);
        CHECK(FILL(own, data, 0, 64, NOW, NULL));
        CHECK(clReleaseMemObject(data));
    }
    close_queue(own);
    CHECK(clReleaseContext(context));
    return NULL;
}

int main(void)
{
    setup();
    need_svm();
    pthread_t waiter, others[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&others[i], NULL, work_apart, new_context()));
    void *memory = new_svm();
    cl_event gate = new_gate();
    CHECK(FILL_SVM(queue, memory, AFTER(gate), NULL));
    CHECK(pthread_create(&waiter, NULL, finish, NULL));
    open_gate(gate);
    CHECK(pthread_join(waiter, NULL));
    clSVMFree(ctx, memory);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_join(others[i], NULL));
    return teardown_without_waiting();
}
