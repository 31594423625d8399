/* A callback must also run if its event has already ended. */
#include "../steps.h"

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *unused) {}

int main(void)
{
    setup();
    cl_event done;
    CHECK(clEnqueueMarkerWithWaitList(queue, NOW, &done));
    CHECK(clWaitForEvents(1, &done));
    CHECK(clSetEventCallback(done, CL_COMPLETE, on_complete, NULL)); // expect: driver-missing-callback
    CHECK(clReleaseEvent(done));
    return teardown();
}
