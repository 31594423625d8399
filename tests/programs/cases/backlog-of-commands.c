/* The loop flushes and never waits. It releases nothing, so only the number of commands piles up. */
#include "steps.h"

int main(void)
{
    setup();
    cl_mem data = new_buffer(ctx);
    for (int step = 0; step < 11000; step++) {
        CHECK(FILL(queue, data, 0, 64, NOW, NULL)); // expect: backlog
        if (step % 100 == 99)
            CHECK(IS_FIXED ? clFinish(queue) : clFlush(queue));
    }
    CHECK(clReleaseMemObject(data));
    return teardown();
}
