/* A buffer is bound by its device address (cl_ext_buffer_device_address) and released before the launch. */
#include "steps.h"

enum { PRIVATE_ADDRESS = 0x5000, DEVICE_ADDRESS = 0x5001 };

int main(void)
{
    setup();
    need_test_driver();
    cl_int (*set_address)(cl_kernel, cl_uint, cl_ulong) = extension_function("clSetKernelArgDevicePointerEXT");
    const cl_mem_properties properties[] = {PRIVATE_ADDRESS, CL_TRUE, 0};
    cl_mem data = made(clCreateBufferWithProperties(ctx, properties, CL_MEM_READ_WRITE, 2 * BYTES, NULL, &err));
    cl_ulong address;
    CHECK(clGetMemObjectInfo(data, DEVICE_ADDRESS, sizeof address, &address, NULL));

    cl_kernel k = new_kernel("bump");
    CHECK(set_address(k, 0, address + BYTES));
    if (!IS_FIXED)
        CHECK(clReleaseMemObject(data));
    TRY(LAUNCH(queue, k, NOW, NULL)); // expect: dangling-kernel-arg
    CHECK(clFinish(queue));
    if (IS_FIXED)
        CHECK(clReleaseMemObject(data));
    CHECK(clReleaseKernel(k));
    return teardown();
}
