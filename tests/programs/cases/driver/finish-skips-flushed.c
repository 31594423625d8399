/* The audit asks for the status of the queue's events after a finish. */
#include "slow.h"

int main(void)
{
    setup();
    cl_event done;
    enqueue_slow_kernel(queue);
    CHECK(clEnqueueMarkerWithWaitList(queue, NOW, &done));
    CHECK(clFlush(queue));
    CHECK(clFinish(queue)); // expect: driver-incomplete-event
    wait_and_release(done);
    return teardown();
}
