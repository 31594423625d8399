/* Each call that implies a flush, before a wait on another queue that depends on it. */
#include "steps.h"

int main(void)
{
    setup();
    cl_command_queue other = new_queue(ctx);
    cl_mem data = new_buffer(ctx);
    for (int way = 0; way < 3; way++) {
        cl_event both[2];
        CHECK(FILL(other, data, 0, BYTES, NOW, &both[1]));
        CHECK(FILL(queue, data, 0, BYTES, AFTER(both[1]), &both[0]));
        if (way == 0) {
            CHECK(clWaitForEvents(2, both));
        } else if (way == 1) {
            CHECK(clFinish(other));
        } else {
            CHECK(clReleaseCommandQueue(other));
        }
        verify(data, COUNT, SEVEN);
        CHECK(clReleaseEvent(both[0]));
        CHECK(clReleaseEvent(both[1]));
    }
    CHECK(clReleaseMemObject(data));
    return teardown();
}
