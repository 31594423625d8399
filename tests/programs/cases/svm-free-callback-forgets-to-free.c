/* With a callback, clEnqueueSVMFree frees nothing itself. When it runs, the earlier commands have ended. */
#include "steps.h"

static void CL_CALLBACK give_back(cl_command_queue q, cl_uint count, void *pointers[], void *done)
{
    for (cl_uint i = 0; i < (IS_FIXED ? count : 1); i++)
        clSVMFree(ctx, pointers[i]);
    atomic_store((atomic_int *)done, 1);
}

int main(void)
{
    static atomic_int done;
    setup();
    need_svm();
    void *first = new_svm();
    void *second = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0); // expect: leak
    CHECK(FILL_SVM(queue, first, NOW, NULL));
    CHECK(FILL_SVM(queue, second, NOW, NULL));
    CHECK(clEnqueueSVMFree(queue, 2, (void *[]){first, second}, give_back, &done, NOW, NULL));
    CHECK(clFinish(queue));
    await_flag(&done);
    return teardown();
}
