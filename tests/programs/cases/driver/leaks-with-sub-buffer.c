/* Once all is released, the context must go. The layer has forgotten this one by the time of the exit. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_context context = made(clCreateContext(NULL, 1, &device, NULL, NULL, &err)); // expect: driver-missing-destruction
    cl_mem whole = new_buffer(context);
    CHECK(clReleaseMemObject(SUB_BUFFER(whole, 0, 1024)));
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseContext(context));
    for (int later = 0; later < 40; later++)
        CHECK(clReleaseContext(new_context()));
    return teardown();
}
