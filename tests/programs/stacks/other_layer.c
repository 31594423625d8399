/* A layer that keeps a frame of its own under clCreateBuffer. */
#include "stacks/start.h"
#include "layer.h"

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status)
{
    cl_mem buffer = next->clCreateBuffer(context, flags, size, host, status);
    puts("passed the other layer");
    return buffer;
}

static void fill_table(void)
{
    table.clCreateBuffer = create_buffer;
}

cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_out,
                                 const cl_icd_dispatch **table_out, const void *properties)
{
    (void)properties;
    return clInitLayer(count, target, count_out, table_out);
}
