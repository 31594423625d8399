/* Workers share a context, a buffer and a queue. Each takes a reference, and one more is dropped than was taken. */
#include "steps.h"

#define WORKERS 4

static cl_mem table;

static void *work(void *unused)
{
    for (int round = 0; round < 200; round++) {
        cl_int status;
        cl_event copied;
        cl_mem own = clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &status);
        CHECK(status);
        CHECK(clRetainMemObject(table));
        CHECK(clEnqueueCopyBuffer(queue, table, own, 0, 0, 64, NOW, &copied));
        CHECK(clReleaseMemObject(own));
        CHECK(clReleaseMemObject(table));
        wait_and_release(copied);
    }
    return NULL;
}

static void *drop_table(void *unused)
{
    CHECK(clReleaseMemObject(table));
    return NULL;
}

int main(void)
{
    setup();
    table = new_buffer(ctx);
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL));
    for (int i = 0; i < WORKERS; i++)
        CHECK(pthread_join(threads[i], NULL));
    if (IS_FIXED)
        CHECK(clRetainMemObject(table));
    CHECK(pthread_create(&threads[0], NULL, drop_table, NULL));
    CHECK(pthread_join(threads[0], NULL));
    TRY(clReleaseMemObject(table)); // expect: double-release
    return teardown();
}
