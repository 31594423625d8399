/* Sixteen threads share a context, a queue, a program and a buffer, and release each other's objects. */
#include "hazard.h"

enum { THREADS = 16, ROUNDS = 100 };

static cl_mem shared;
static _Atomic(cl_mem) passed_buffer;
static _Atomic(cl_event) passed_event;
static atomic_int callbacks;

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *buffer)
{
    (void)event;
    CHECK(status);
    CHECK(clReleaseMemObject(buffer));
    callbacks++;
}

static void *work(void *unused)
{
    size_t items = 1;
    for (int round = 0; round < ROUNDS; round++) {
        cl_event event;
        cl_kernel kernel = clCreateKernel(shared_program, "bump", NULL);
        CHECK(clRetainMemObject(shared));
        set_buffer(kernel, 0, shared);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));
        CHECK(clSetEventCallback(event, CL_COMPLETE, on_complete, shared));
        CHECK(clReleaseKernel(kernel));
        cl_mem anothers = atomic_exchange(&passed_buffer, small_buffer(ctx));
        CHECK(clEnqueueCopyBuffer(queue, shared, anothers, 0, 0, 64, 0, NULL, NULL));
        CHECK(clReleaseMemObject(anothers));
        event = atomic_exchange(&passed_event, event);
        CHECK(round % 8 ? clWaitForEvents(1, &event) : clFinish(queue));
        CHECK(clReleaseEvent(event));
        if (round == ROUNDS / 2)
            PLANT_BUGS(ctx);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    cl_event first;
    setup();
    shared_program = build_program(ctx, SOURCE);
    shared = new_buffer(ctx);
    cl_mem lent = lend_memory();
    passed_buffer = small_buffer(ctx);
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &first));
    passed_event = first;
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(work, NULL);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL));
    verify(shared, 1, THREADS * ROUNDS);
    while (callbacks < THREADS * ROUNDS)
        usleep(1000);
    CHECK(clReleaseEvent(passed_event));
    CHECK(clReleaseMemObject(passed_buffer));
    CHECK(clReleaseMemObject(shared));
    CHECK(clReleaseMemObject(lent));
    return teardown();
}
