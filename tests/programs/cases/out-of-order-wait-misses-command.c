/* On an out-of-order queue, a wait covers only what its command follows. */
#include "steps.h"

static cl_command_queue loose;
static cl_event unrelated, last;

static void *busy_svm(void)
{
    void *memory = new_svm();
    CHECK(FILL_SVM(loose, memory, NOW, NULL));
    return memory;
}

int main(void)
{
    setup();
    need_svm();
    need_out_of_order();
    loose = queue_with(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem other = new_buffer(ctx);
    CHECK(FILL(loose, other, 0, 64, NOW, &unrelated));

    /* A later command follows an earlier one only across a barrier. */
    void *memory = busy_svm();
    if (IS_FIXED)
        CHECK(clEnqueueBarrierWithWaitList(loose, NOW, NULL));
    CHECK(FILL(loose, other, 64, 64, NOW, &last));
    wait_and_release(last);
    clSVMFree(ctx, memory); // expect: free-in-flight

    /* A marker or a barrier with a wait list waits for that list alone. */
    memory = busy_svm();
    CHECK(clEnqueueMarkerWithWaitList(loose, IS_FIXED ? 0 : 1, IS_FIXED ? NULL : &unrelated, &last));
    wait_and_release(last);
    clSVMFree(ctx, memory); // expect: free-in-flight

    memory = busy_svm();
    CHECK(clEnqueueBarrierWithWaitList(loose, IS_FIXED ? 0 : 1, IS_FIXED ? NULL : &unrelated, &last));
    wait_and_release(last);
    clSVMFree(ctx, memory); // expect: free-in-flight

    /* A marker holds nothing back. */
    memory = busy_svm();
    CHECK((IS_FIXED ? clEnqueueBarrierWithWaitList : clEnqueueMarkerWithWaitList)(loose, NOW, NULL));
    CHECK(FILL(loose, other, 128, 64, NOW, &last));
    wait_and_release(last);
    clSVMFree(ctx, memory); // expect: free-in-flight

    close_queue(loose);
    CHECK(clReleaseEvent(unrelated));
    CHECK(clReleaseMemObject(other));
    return teardown();
}
