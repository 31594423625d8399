/* Each way of learning that a command has ended makes it safe to free what earlier commands used. */
#include "steps.h"

static cl_command_queue timed;
static cl_event last;

static void by_status_query(cl_mem data)
{
    while (status_of(last) != CL_COMPLETE)
        usleep(1000);
}

static void by_profiling_query(cl_mem data)
{
    cl_ulong end;
    while (clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL) != CL_SUCCESS)
        usleep(1000);
}

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *flag) { atomic_store((atomic_int *)flag, 1); }

static void by_event_callback(cl_mem data)
{
    static atomic_int complete;
    CHECK(clSetEventCallback(last, CL_COMPLETE, on_complete, &complete));
    await_flag(&complete);
}

static void by_destructor_callback(cl_mem data)
{
    static atomic_int destroyed;
    cl_mem token = new_buffer(ctx);
    CHECK(clSetMemObjectDestructorCallback(token, raise_flag, &destroyed));
    CHECK(FILL(timed, token, 0, 64, NOW, NULL));
    CHECK(clReleaseMemObject(token));
    CHECK(clFlush(timed));
    await_flag(&destroyed);
}

static void by_blocking_read_on_another_queue(cl_mem data)
{
    cl_int first;
    CHECK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, sizeof first, &first, AFTER(last), NULL));
}

static void by_blocking_map(cl_mem data)
{
    CHECK(clEnqueueUnmapMemObject(timed, data, MAP(timed, data, CL_MAP_READ, 0, 64), NOW, NULL));
}

int main(void)
{
    setup();
    need_svm();
    void (*const proofs[])(cl_mem) = {
        by_status_query, by_profiling_query, by_event_callback,
        by_destructor_callback, by_blocking_read_on_another_queue, by_blocking_map,
    };
    timed = queue_with(CL_QUEUE_PROFILING_ENABLE);
    cl_mem data = new_buffer(ctx);
    for (size_t i = 0; i < sizeof proofs / sizeof *proofs; i++) {
        void *memory = new_svm();
        CHECK(FILL_SVM(timed, memory, NOW, NULL));
        CHECK(FILL(timed, data, 0, 64, NOW, &last));
        CHECK(clFlush(timed));
        proofs[i](data);
        clSVMFree(ctx, memory);
        CHECK(clReleaseEvent(last));
    }
    close_queue(timed);
    CHECK(clReleaseMemObject(data));
    return teardown();
}
