/* A list of untyped handles is released with one function. That the event then stays is no second bug. */
#include "steps.h"

int main(void)
{
    setup();
    cl_event marker;
    CHECK(clEnqueueMarkerWithWaitList(queue, NOW, &marker));
    void *handles[] = {new_buffer(ctx), marker};
    for (int i = 0; i < (IS_FIXED ? 1 : 2); i++)
        TRY(clReleaseMemObject(handles[i])); // expect: wrong-type
    if (IS_FIXED)
        CHECK(clReleaseEvent(marker));
    return teardown();
}
