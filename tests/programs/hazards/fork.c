/* Forks while other threads are inside the layer. The children use the second platform, a driver of its own,
 * because the first one's lock may be held for good. */
#include "hazard.h"

static atomic_int done;

static void *churn(void *unused)
{
    while (!done)
        CHECK(clReleaseMemObject(small_buffer(ctx)));
    return unused;
}

static void work_in_child(void)
{
    cl_platform_id platforms[2] = {0};
    CHECK(clGetPlatformIDs(2, platforms, NULL));
    CHECK(clGetDeviceIDs(platforms[1], CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context own = new_context();
    CHECK(clReleaseMemObject(small_buffer(own)));
    CHECK(clReleaseContext(own));
}

static void plant_in_child(void)
{
    cl_context own = new_context();
    PLANT_BUGS(own);
    CHECK(clReleaseContext(own));
}

int main(void)
{
    setup();
    cl_mem parents = lend_memory();

    /* This one runs no fork handlers. */
    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        exit(0);
    await_child(child);

    pthread_t threads[] = {start_thread(churn, NULL), start_thread(churn, NULL), start_thread(churn, NULL)};
    for (int round = 0; round < 20; round++) {
        if ((child = fork()) == 0) {
            if (round % 2)
                work_in_child();
            if (round == 1)
                plant_in_child();
            exit(0);
        }
        await_child(child);
    }
    done = 1;
    for (int i = 0; i < 3; i++)
        CHECK(pthread_join(threads[i], NULL));
    PLANT_BUGS(ctx);
    CHECK(clReleaseMemObject(parents));
    return teardown();
}
