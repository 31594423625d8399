/* A pool makes queues as requests need them, up to a bound. A larger set is made at once, without waits. */
#include "steps.h"

#define POOL 64
#define SET 150

int main(void)
{
    cl_command_queue pool[POOL], set[SET];
    setup();
    need_test_driver();
    cl_mem data = new_buffer(ctx);
    for (int i = 0; i < SET; i++)
        set[i] = new_queue(ctx);
    for (int request = 0; request < 5 * POOL; request++) {
        if (request < POOL)
            pool[request] = new_queue(ctx);
        CHECK(FILL(pool[request % POOL], data, 0, 64, NOW, NULL));
        CHECK(clFinish(pool[request % POOL]));
    }
    for (int i = 0; i < POOL; i++)
        close_queue(pool[i]);
    for (int i = 0; i < SET; i++)
        close_queue(set[i]);
    CHECK(clReleaseMemObject(data));
    return teardown();
}
