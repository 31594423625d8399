/* A layer that counts the buffers and releases that pass it. */
#include "hazard.h"
#include "layer.h"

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

static void fill_table(void)
{
    table.clCreateBuffer = create;
    table.clReleaseMemObject = release;
}
