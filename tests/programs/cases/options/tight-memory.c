/* The device has room for one of these at a time, which the quarantine must give up, in any context. */
#include "../steps.h"

#define SIZE 600000

int main(void)
{
    setup();
    cl_context other = new_context();
    for (int round = 0; round < 4; round++) {
        CHECK(clReleaseMemObject(made(clCreateBuffer(round % 2 ? other : ctx, 0, SIZE, NULL, &err))));
        void *memory = clSVMAlloc(ctx, CL_MEM_READ_WRITE, SIZE, 0);
        ASSERT(memory);
        clSVMFree(ctx, memory);
    }
    cl_mem only = made(clCreateBuffer(ctx, 0, SIZE, NULL, &err));
    ASSERT(!clCreateBuffer(ctx, 0, SIZE, NULL, &err) && err == CL_MEM_OBJECT_ALLOCATION_FAILURE);
    CHECK(clReleaseMemObject(only));
    CHECK(clReleaseContext(other));
    return teardown();
}
