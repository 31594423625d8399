/* The other thread's call is refused and replaces no argument, so the launch is no race. */
#include "steps.h"

static cl_kernel kernel;

static void *set_again(void *data)
{
    const void *argument = IS_FIXED ? (void *)&data : data;
    TRY(clSetKernelArg(kernel, 0, sizeof(cl_mem), argument)); // expect: invalid-handle
    return NULL;
}

int main(void)
{
    setup();
    kernel = new_kernel("bump");
    cl_mem data = new_buffer(ctx);
    set_buffer(kernel, 0, data);
    run_in_thread(set_again, data);
    CHECK(LAUNCH(queue, kernel, NOW, NULL));
    CHECK(clFinish(queue));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
