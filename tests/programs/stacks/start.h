/* The little that these programs need, in C and in C++. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first keeps a function whole and apart from its twins, the second keeps a call from becoming a jump. */
#if __has_attribute(noipa)
#define FRAME __attribute__((noipa))
#else
#define FRAME __attribute__((noinline))
#endif
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

#define ASSERT(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static cl_context ctx;

static inline void start(void)
{
    cl_platform_id platform;
    cl_device_id device;
    ASSERT(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    ASSERT(ctx = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
}
