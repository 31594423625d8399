/* Another thread replaces an argument. That is a race if it means to launch too, and else it has set it for this one. */
#include "steps.h"

static cl_kernel kernel;
static pthread_barrier_t turn;

static void *work(void *data)
{
    set_buffer(kernel, 0, data);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    if (!IS_FIXED)
        CHECK(LAUNCH(queue, kernel, NOW, NULL));
    return NULL;
}

int main(void)
{
    setup();
    kernel = new_kernel("bump");
    cl_mem own = new_buffer(ctx), others = new_buffer(ctx);
    pthread_t worker;
    pthread_barrier_init(&turn, NULL, 2);

    set_buffer(kernel, 0, own);
    CHECK(pthread_create(&worker, NULL, work, others));
    pthread_barrier_wait(&turn);
    CHECK(LAUNCH(queue, kernel, NOW, NULL)); // expect: thread-race
    pthread_barrier_wait(&turn);
    CHECK(pthread_join(worker, NULL));

    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(own) | clReleaseMemObject(others));
    return teardown();
}
