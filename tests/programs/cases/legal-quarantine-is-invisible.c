/* Prints all that could show a deferred release. The output must be the same with and without the layer. */
#include "steps.h"

static cl_uint context_count(void)
{
    cl_uint count;
    CHECK(clGetContextInfo(ctx, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

static void counts(void)
{
    cl_mem whole = new_buffer(ctx);
    CHECK(clReleaseMemObject(SUB_BUFFER(whole, 0, 1024)));
    cl_uint count;
    CHECK(clGetMemObjectInfo(whole, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL));
    printf("buffer: %u, context: %u", count, context_count());
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseEvent(new_gate()));
    printf(" and then %u\n", context_count());
}

/* A build fails while the program has a kernel. */
static void rebuild(void)
{
    CHECK(clReleaseKernel(new_kernel("bump")));
    printf("rebuild: %d\n", clBuildProgram(shared_program, 1, &device, "", NULL, NULL));
}

/* Nothing is called between the last release and the wait for the destructor. */
static void destructor(int parent_first)
{
    static atomic_int destroyed[2];
    cl_mem whole = new_buffer(ctx), part = SUB_BUFFER(whole, 0, 1024);
    CHECK(clSetMemObjectDestructorCallback(whole, raise_flag, &destroyed[parent_first]));
    CHECK(clReleaseMemObject(parent_first ? whole : part));
    printf("destroyed after one release: %d\n", atomic_load(&destroyed[parent_first]));
    CHECK(clReleaseMemObject(parent_first ? part : whole));
    await_flag(&destroyed[parent_first]);
}

int main(void)
{
    setup();
    counts();
    rebuild();
    destructor(0);
    destructor(1);
    return teardown();
}
