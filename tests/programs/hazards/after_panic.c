/* Makes a finding while the quarantine holds objects, and then needs the driver to have released them. */
#include "hazard.h"

static atomic_int destroyed, completed;

static void CL_CALLBACK on_destroy(cl_mem memory, void *flag)
{
    (void)memory;
    *(atomic_int *)flag = 1;
}

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *flag)
{
    (void)event;
    *(atomic_int *)flag = status == CL_COMPLETE;
}

int main(void)
{
    cl_buffer_region front = {0, 128};
    setup();
    cl_event gate = new_gate();
    CHECK(clSetEventCallback(gate, CL_COMPLETE, on_complete, &completed));
    cl_mem parent = new_buffer(ctx), stale = small_buffer(ctx);
    CHECK(clSetMemObjectDestructorCallback(parent, on_destroy, &destroyed));
    cl_kernel kernel = new_kernel("bump");
    CHECK(clReleaseMemObject(clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &front, NULL)));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(stale));

    for (int i = 0; i < 3; i++)
        ASSERT(clReleaseMemObject(stale) == CL_INVALID_MEM_OBJECT);

    CHECK(clBuildProgram(shared_program, 0, NULL, NULL, NULL, NULL));
    CHECK(clReleaseMemObject(parent));
    await_flag(&destroyed);
    open_gate(gate);
    await_flag(&completed);
    puts("ran on");
    return teardown();
}
