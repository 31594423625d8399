/* Each registered callback must run once. */
#include "../steps.h"

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *unused) {}

int main(void)
{
    static atomic_int destroyed;
    setup();
    cl_event gate = new_gate();
    CHECK(clSetEventCallback(gate, CL_COMPLETE, on_complete, NULL)); // expect: driver-repeated-callback
    open_gate(gate);
    cl_mem data = new_buffer(ctx);
    CHECK(clSetMemObjectDestructorCallback(data, raise_flag, &destroyed)); // expect: driver-repeated-callback
    CHECK(clReleaseMemObject(data));
    return teardown();
}
