/* A user event orders two commands only if the application waits for one before it lets the other go. */
#include "steps.h"

int main(void)
{
    setup();
    cl_command_queue other = new_queue(ctx);
    cl_mem data = new_buffer(ctx);
    cl_event gate = new_gate();
    CHECK(FILL(other, data, 0, BYTES, AFTER(gate), NULL));
    CHECK(FILL(queue, data, 0, BYTES, NOW, NULL)); // expect: race
#ifdef FIXED
    CHECK(clFinish(queue));
#endif
    open_gate(gate);
    close_queue(other);
    CHECK(clReleaseMemObject(data));
    return teardown();
}
