/* A released context must live for its queue. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_context context = made(clCreateContext(NULL, 1, &device, NULL, NULL, &err)); // expect: driver-early-destruction
    cl_command_queue q = new_queue(context);
    CHECK(clReleaseContext(context));
    close_queue(q);
    return teardown();
}
