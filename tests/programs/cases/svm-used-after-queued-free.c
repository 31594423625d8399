/* A command is enqueued behind the free of its memory. With system SVM the address might be the host's by then. */
#include "steps.h"

int main(void)
{
    setup();
    need_svm();
    need(!(device_number(CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM), "no system SVM");
    void *memory = new_svm();
    if (!IS_FIXED)
        CHECK(FREE_SVM(queue, memory, NOW, NULL));
    TRY(FILL_SVM(queue, memory, NOW, NULL)); // expect: use-after-free
    if (IS_FIXED)
        CHECK(FREE_SVM(queue, memory, NOW, NULL));
    return teardown();
}
