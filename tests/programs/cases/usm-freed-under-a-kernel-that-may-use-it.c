/* Whether the kernel uses the memory is its own secret, so these are warnings and every call goes on. */
#include "extensions.h"

#define INDIRECT_HOST_ACCESS 0x4200
#define INDIRECT_DEVICE_ACCESS 0x4201

int main(void)
{
    setup();
    need_usm();
    const cl_bool yes = CL_TRUE;
    cl_kernel k = new_kernel("tag");
    cl_mem total = new_buffer(ctx);
    set_buffer(k, 0, total);
    CHECK(clSetKernelArg(k, 1, sizeof(cl_ulong), &(cl_ulong){1}));
    CHECK(clSetKernelExecInfo(k, IS_FIXED ? INDIRECT_DEVICE_ACCESS : INDIRECT_HOST_ACCESS, sizeof yes, &yes));
    void *memory = NEW_USM();
    CHECK(LAUNCH(queue, k, NOW, NULL));
    CHECK(usm.free(ctx, memory)); // expect: free-in-flight
    verify(total, COUNT, 1);

    cl_kernel adding = new_kernel("add_from");
    set_buffer(adding, 0, total);
    CHECK(usm.set_argument(adding, 1, IS_FIXED ? NULL : memory)); // expect: use-after-free
    CHECK(LAUNCH(queue, adding, NOW, NULL));
    CHECK(clReleaseKernel(adding));
    CHECK(clReleaseKernel(k));
    CHECK(clReleaseMemObject(total));
    return teardown();
}
