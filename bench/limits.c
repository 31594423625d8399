/* Makes many buffers, for the figures that are not per call. Prints peak RSS in KiB.
 *   limits churn COUNT   creates and releases one at a time
 *   limits hold COUNT    keeps them all, then releases them
 *   limits leak COUNT    keeps them all */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (argc != 3 || clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 2;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    long count = atol(argv[2]);
    cl_mem *kept = strcmp(argv[1], "churn") ? calloc(count, sizeof *kept) : NULL;
    for (long i = 0; i < count; i++) {
        cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
        if (!buffer) return 2;
        if (kept)
            kept[i] = buffer;
        else
            clReleaseMemObject(buffer);
    }
    for (long i = 0; !strcmp(argv[1], "hold") && i < count; i++) clReleaseMemObject(kept[i]);
    clReleaseContext(context);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
    return 0;
}
