/* The audit asks for the context of a new object. */
#include "../steps.h"

int main(void)
{
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    ctx = new_context();
    queue = made(clCreateCommandQueue(ctx, device, 0, &err)); // expect: driver-wrong-parent
    return teardown();
}
