/* Thousands of commands lie between two that use one buffer, and one link in the middle of the chain is missing. */
#include "steps.h"

#define LINKS 2000

int main(void)
{
    setup();
    cl_command_queue queues[2] = {queue, new_queue(ctx)}, last = new_queue(ctx);
    cl_mem data = new_buffer(ctx), scratch[2] = {new_buffer(ctx), new_buffer(ctx)};
    cl_event link, next;
    CHECK(FILL(queue, data, 0, BYTES, NOW, &link));
    for (int i = 0; i < LINKS; i++) {
        int is_cut = !IS_FIXED && i == LINKS / 2;
        cl_command_queue q = i < LINKS / 2 ? queues[0] : queues[1];
        CHECK(FILL(q, scratch[i >= LINKS / 2], 0, 4, !is_cut, is_cut ? NULL : &link, &next));
        CHECK(clFlush(q));
        CHECK(clReleaseEvent(link));
        link = next;
    }
    CHECK(FILL(last, data, 0, BYTES, AFTER(link), NULL)); // expect: race

    close_queue(last);
    close_queue(queues[1]);
    CHECK(clReleaseEvent(link));
    CHECK(clReleaseMemObject(scratch[0]));
    CHECK(clReleaseMemObject(scratch[1]));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
