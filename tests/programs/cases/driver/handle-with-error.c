/* A creation fails. If a handle comes all the same, it is no leak. */
#include "../steps.h"

int main(void)
{
    setup();
    clCreateBuffer(ctx, CL_MEM_READ_WRITE, 0, NULL, &err); // expect: driver-handle-with-error
    ASSERT(err == CL_INVALID_BUFFER_SIZE);
    return teardown();
}
