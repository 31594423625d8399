/* Asks for a kind of device that is not there, as a program does before it falls back to the CPU. */
#include "case.h"

int main(void)
{
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    return clGetDeviceIDs(platform, CL_DEVICE_TYPE_CUSTOM, 1, &device, NULL) != CL_SUCCESS;
}
