/* An image made from a buffer holds it: the buffer is not deleted, and only the image is the leak. */
#include "steps.h"

int main(void)
{
    setup();
    need_images();
    cl_mem storage = new_buffer(ctx);
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = COUNT, .buffer = storage};
    cl_mem image = made(clCreateImage(ctx, CL_MEM_READ_WRITE, &format, &shape, NULL, &err)); // expect: leak
    if (!IS_FIXED)
        CHECK(clReleaseMemObject(storage));
    size_t size;
    TRY(clGetMemObjectInfo(storage, CL_MEM_SIZE, sizeof size, &size, NULL)); // expect: use-of-held-object
    if (IS_FIXED) {
        CHECK(clReleaseMemObject(storage));
        CHECK(clReleaseMemObject(image));
    }
    return teardown();
}
