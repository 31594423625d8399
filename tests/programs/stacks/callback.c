/* A destructor callback leaks, inside the release that makes it due. */
#include "stacks/start.h"

static void CL_CALLBACK on_deleted(cl_mem buffer, void *unused)
{
    ASSERT(clCreateBuffer(ctx, 0, 64, NULL, NULL));
}

int main(void)
{
    start();
    cl_mem buffer = clCreateBuffer(ctx, 0, 64, NULL, NULL);
    ASSERT(!clSetMemObjectDestructorCallback(buffer, on_deleted, NULL));
    ASSERT(!clReleaseMemObject(buffer));
    return clReleaseContext(ctx);
}
