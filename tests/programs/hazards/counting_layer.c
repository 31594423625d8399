/* A layer that counts the buffers and releases that pass it. */
#include "hazard.h"
#include <CL/cl_icd.h>

static cl_icd_dispatch table;
static const cl_icd_dispatch *next;
static int created, released;

static cl_mem create(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status)
{
    created++;
    return next->clCreateBuffer(context, flags, size, host, status);
}

static cl_int release(cl_mem memory)
{
    released++;
    return next->clReleaseMemObject(memory);
}

__attribute__((destructor)) static void print_counts(void)
{
    if (!getenv("PLANT"))
        printf("the other layer saw %d buffers and %d releases\n", created, released);
}

cl_int clGetLayerInfo(cl_uint name, size_t size, void *value, size_t *size_out)
{
    enum { API_VERSION = 0x4240, VERSION_100 = 100 };
    if (name != API_VERSION)
        return CL_INVALID_VALUE;
    if (value && size >= sizeof(cl_uint))
        *(cl_uint *)value = VERSION_100;
    if (size_out)
        *size_out = sizeof(cl_uint);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_out, const cl_icd_dispatch **table_out)
{
    cl_uint own = sizeof table / sizeof(void *);
    next = target;
    table.clCreateBuffer = create;
    table.clReleaseMemObject = release;
    *count_out = count < own ? count : own;
    *table_out = &table;
    return CL_SUCCESS;
}
