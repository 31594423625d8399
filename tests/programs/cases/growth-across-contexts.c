/* Each job has a context of its own, and leaves a few objects in it. No single context grows. */
#include "steps.h"

#define JOBS 300
#define KEPT 16

int main(void)
{
    static cl_mem kept[JOBS * KEPT];
    int count = 0;
    setup();
    need_test_driver();
    for (int job = 0; job < JOBS; job++) {
        cl_context context = new_context();
        cl_command_queue q = new_queue(context);
        for (int i = 0; i < KEPT; i++)
            kept[count++] = made(clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, &err)); // expect: growth
        CHECK(FILL(q, kept[count - 1], 0, 64, NOW, NULL));
        close_queue(q);
        CHECK(clReleaseContext(context));
        while (IS_FIXED && count > 0)
            CHECK(clReleaseMemObject(kept[--count]));
    }
    while (count > 0)
        CHECK(clReleaseMemObject(kept[--count]));
    return teardown();
}
