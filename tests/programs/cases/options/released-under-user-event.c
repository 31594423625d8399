/* A release while a command waits for a user event is undefined, so the driver can do no wrong. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_mem whole = new_buffer(ctx), part = SUB_BUFFER(whole, 0, 1024);
    cl_event gate = new_gate(), filled;
    CHECK(FILL(queue, part, 0, 64, AFTER(gate), &filled));
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseMemObject(part));
    open_gate(gate);
    wait_and_release(filled);
    return teardown();
}
