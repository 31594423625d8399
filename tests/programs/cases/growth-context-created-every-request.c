/* A service makes a context for each request, and releases them only when it ends. Every wait is in a new context. */
#include "steps.h"

#define REQUESTS 120

int main(void)
{
    cl_context kept[REQUESTS];
    int count = 0;
    setup();
    need_test_driver();
    for (int request = 0; request < REQUESTS; request++) {
        cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &err); // expect: growth
        CHECK(err);
        cl_command_queue q = new_queue(context);
        cl_mem data = new_buffer(context);
        CHECK(FILL(q, data, 0, 64, NOW, NULL));
        close_queue(q);
        CHECK(clReleaseMemObject(data));
#ifdef FIXED
        CHECK(clReleaseContext(context));
#else
        kept[count++] = context;
#endif
    }
    while (count > 0)
        CHECK(clReleaseContext(kept[--count]));
    return teardown();
}
