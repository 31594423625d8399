/* Each kind of wait is held up by a user event for a while. The process then ends without its exit handlers. */
#include "steps.h"

static void *open_later(void *gate)
{
    usleep(20000);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

int main(void)
{
    setup();
    cl_mem data = new_buffer(ctx);
    for (int way = 0; way < 3; way++) {
        pthread_t opener;
        cl_event gate = new_gate();
        CHECK(FILL(queue, data, 0, BYTES, AFTER(gate), NULL));
        CHECK(pthread_create(&opener, NULL, open_later, gate));
        if (way == 0)
            CHECK(clFinish(queue));
        else if (way == 1)
            CHECK(clWaitForEvents(1, &gate));
        else
            verify(data, COUNT, SEVEN);
        CHECK(pthread_join(opener, NULL));
        CHECK(clReleaseEvent(gate));
    }
    CHECK(clReleaseMemObject(data));
    teardown();
    _exit(0);
}
