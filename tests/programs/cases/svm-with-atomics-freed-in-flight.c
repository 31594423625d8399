/* Host and kernel can synchronize through fine-grained SVM with atomics, so this free is only a warning. */
#include "steps.h"

int main(void)
{
    setup();
    need(device_number(CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_ATOMICS, "SVM atomics");
    void *flags = clSVMAlloc(ctx, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, BYTES, 0);
    CHECK(FILL_SVM(queue, flags, NOW, NULL));
    if (IS_FIXED)
        CHECK(clFinish(queue));
    clSVMFree(ctx, flags); // expect: free-in-flight
    return teardown();
}
