/* A read waits for ever behind two queues and the one of two user events that is never set. */
#include "cases/steps.h"

static cl_mem data;

static void *read_back(void *last)
{
    static cl_int host[COUNT];
    CHECK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, host, 1, last, NULL)); /* at: read */
    return NULL;
}

int main(void)
{
    setup();
    data = new_buffer(ctx);
    cl_command_queue first = new_queue(ctx), second = new_queue(ctx);
    cl_event forgotten = made(clCreateUserEvent(ctx, &err)); /* at: event */
    cl_event late = new_gate(), filled, passed;
    CHECK(FILL(first, data, 0, BYTES, AFTER(forgotten), &filled)); /* at: fill */
    CHECK(clEnqueueMarkerWithWaitList(second, 2, (cl_event[]){filled, late}, &passed)); /* at: marker */
    CHECK(clFlush(first));
    CHECK(clFlush(second));
    pthread_t reader;
    CHECK(pthread_create(&reader, NULL, read_back, &passed));
    usleep(100000);
    open_gate(late);
    /* The test closes the input once it has read what the thread is waiting for. */
    return getchar() == EOF ? 0 : 1;
}
