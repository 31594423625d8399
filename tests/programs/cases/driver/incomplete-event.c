/* The audit asks for the status after a wait and a finish. The application's own query is checked too. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_mem data = new_buffer(ctx);
    cl_event first, second;
    cl_int status;
    CHECK(FILL(queue, data, 0, 64, NOW, &first));
    CHECK(clWaitForEvents(1, &first)); // expect: driver-incomplete-event
    CHECK(FILL(queue, data, 0, 64, NOW, &second));
    CHECK(clFinish(queue)); // expect: driver-incomplete-event
    CHECK(clGetEventInfo(second, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL)); // expect: driver-incomplete-event
    CHECK(clReleaseEvent(first));
    CHECK(clReleaseEvent(second));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
