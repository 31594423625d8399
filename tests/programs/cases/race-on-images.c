/* Pixels meet pixels, and the bytes of the buffer under them. Tiles that are read side by side do not meet. */
#include "steps.h"

int main(void)
{
    setup();
    need_images();
    static cl_int host[COUNT];
    cl_command_queue other = new_queue(ctx);
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc square = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 32};
    cl_mem image = made(clCreateImage(ctx, CL_MEM_COPY_HOST_PTR, &format, &square, host, &err));
    size_t zero[3] = {0}, right[3] = {16, 0, 0}, half[3] = {16, 32, 1};

    CHECK(clEnqueueReadImage(queue, image, CL_FALSE, zero, half, 128, 0, host, NOW, NULL));
    CHECK(clEnqueueReadImage(other, image, CL_FALSE, right, half, 128, 0, host + 16, NOW, NULL));
    CHECK(clFinish(other));
    static const cl_int pixels[4];
    size_t corner[3] = {IS_FIXED ? 16 : 15, 30, 0}, two_by_two[3] = {2, 2, 1};
    CHECK(clEnqueueWriteImage(other, image, CL_TRUE, corner, two_by_two, 0, 0, pixels, NOW, NULL)); // expect: race
    CHECK(clFinish(queue));

    cl_mem buffer = new_buffer(ctx);
    cl_image_desc line = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = COUNT, .buffer = buffer};
    cl_mem view = made(clCreateImage(ctx, 0, &format, &line, NULL, &err));
    size_t tenth[3] = {10, 0, 0}, four[3] = {4, 1, 1};
    CHECK(FILL(queue, buffer, 0, IS_FIXED ? 40 : 44, NOW, NULL));
    CHECK(clEnqueueReadImage(other, view, CL_TRUE, tenth, four, 0, 0, host, NOW, NULL)); // expect: race
    CHECK(clFinish(queue));

    CHECK(clReleaseMemObject(view));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseMemObject(image));
    close_queue(other);
    return teardown();
}
