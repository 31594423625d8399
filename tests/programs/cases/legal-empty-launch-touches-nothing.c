/* A launch without work-items runs nothing, so it races with nothing. Before OpenCL 2.1 it is refused. */
#include "steps.h"

int main(void)
{
    setup();
    cl_command_queue second = new_queue(ctx);
    cl_kernel kernel = new_kernel("bump");
    cl_mem data = new_buffer(ctx);
    set_buffer(kernel, 0, data);

    CHECK(FILL(second, data, 0, BYTES, NOW, NULL));
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){0}, NULL, NOW, NULL);
    clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){COUNT, 0}, NULL, NOW, NULL);

    close_queue(second);
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
