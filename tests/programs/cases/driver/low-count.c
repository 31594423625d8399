/* The audit asks for the count after a creation. */
#include "../steps.h"

int main(void)
{
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    ctx = made(clCreateContext(NULL, 1, &device, NULL, NULL, &err)); // expect: driver-low-count
    return teardown();
}
