/* A second request for the default device queue returns the first, with one more reference. */
#include "steps.h"

int main(void)
{
    setup();
    need(device_number(CL_DEVICE_MAX_ON_DEVICE_QUEUES) > 0, "device queues");
    cl_queue_properties wanted[] = {
        CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT, 0};
    cl_command_queue first = made(clCreateCommandQueueWithProperties(ctx, device, wanted, &err)); // expect: leak
    cl_command_queue second = made(clCreateCommandQueueWithProperties(ctx, device, wanted, &err));
    ASSERT(first == second);
    CHECK(clReleaseCommandQueue(first));
    if (IS_FIXED)
        CHECK(clReleaseCommandQueue(second));
    return teardown();
}
