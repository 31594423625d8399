/* One thread has released all its events and goes to wait, while another asks for the context's count. */
#include "hazard.h"
#include <sched.h>

enum { ROUNDS = 100, EVENTS = 500 };
static atomic_int turn;

static cl_uint count(void)
{
    cl_uint references;
    CHECK(clGetContextInfo(ctx, CL_CONTEXT_REFERENCE_COUNT, sizeof references, &references, NULL));
    return references;
}

static void await_turn(int wanted)
{
    while (atomic_load(&turn) != wanted)
        sched_yield();
}

static void *churn(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        await_turn(2 * round);
        for (int i = 0; i < EVENTS; i++) {
            cl_event event = clCreateUserEvent(ctx, NULL);
            CHECK(clSetUserEventStatus(event, CL_COMPLETE));
            CHECK(clReleaseEvent(event));
        }
        atomic_fetch_add(&turn, 1);
        CHECK(clFinish(queue));
    }
    return unused;
}

int main(void)
{
    setup();
    cl_uint at_rest = count();
    pthread_t thread = start_thread(churn, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        await_turn(2 * round + 1);
        /* Ever longer, so that some rounds meet the other thread's wait whatever the machine's speed. */
        for (volatile int spin = 0; spin < 300 * round; spin++)
            ;
        ASSERT(count() == at_rest);
        atomic_fetch_add(&turn, 1);
    }
    CHECK(pthread_join(thread, NULL));
    return teardown();
}
