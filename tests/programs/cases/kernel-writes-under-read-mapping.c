/* A kernel writes a buffer that is mapped for reading, and a map overtakes the unmap that brings its data. */
#include "steps.h"

int main(void)
{
    setup();
    cl_command_queue second = new_queue(ctx);
    cl_kernel kernel = new_kernel("bump");
    cl_mem data = new_buffer(ctx), other = new_buffer(ctx);
    set_buffer(kernel, 0, IS_FIXED ? other : data);

    void *view = MAP(queue, data, CL_MAP_READ, 0, BYTES);
    CHECK(LAUNCH(queue, kernel, NOW, NULL)); // expect: use-while-mapped
    CHECK(clEnqueueUnmapMemObject(queue, data, view, NOW, NULL));

    CHECK(clEnqueueUnmapMemObject(queue, data, MAP(queue, data, CL_MAP_WRITE, 0, BYTES), NOW, NULL));
    CHECK(IS_FIXED ? clFinish(queue) : clFlush(queue));
    view = clEnqueueMapBuffer(second, data, CL_TRUE, CL_MAP_READ, 0, BYTES, NOW, NULL, &err); // expect: use-while-mapped
    if (view)
        CHECK(clEnqueueUnmapMemObject(second, data, view, NOW, NULL));

    close_queue(second);
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(data) | clReleaseMemObject(other));
    return teardown();
}
