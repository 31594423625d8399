/* A command of an in-order queue is running, so the one before it has ended. */
#include "steps.h"

static void CL_CALLBACK on_running(cl_event event, cl_int status, void *flag)
{
    (void)event, (void)status;
    atomic_store((atomic_int *)flag, 1);
}

int main(void)
{
    setup();
    need_test_driver();
    cl_event later;
    static atomic_int is_running;
    void *memory = new_svm();
    cl_mem other = new_buffer(ctx);
    CHECK(FILL_SVM(queue, memory, NOW, NULL));
    CHECK(FILL(queue, other, 0, 64, NOW, &later));
    CHECK(clSetEventCallback(later, CL_RUNNING, on_running, &is_running));
    CHECK(clFlush(queue));
    await_flag(&is_running);
    clSVMFree(ctx, memory);
    wait_and_release(later);
    CHECK(clReleaseMemObject(other));
    return teardown();
}
