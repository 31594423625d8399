// Leaves a callback by an exception or a longjmp, on a driver that runs it inside the registering call.
#include "hazard.h"
#include <csetjmp>

static std::jmp_buf landing;

static void CL_CALLBACK throws(cl_event, cl_int, void *) { throw 7; }
static void CL_CALLBACK jumps(cl_event, cl_int, void *) { std::longjmp(landing, 1); }

// Blocks from further down the stack than the callback was.
__attribute__((noinline)) static void finish_from_deep_frame()
{
    volatile char room[128 * 1024];
    room[0] = 0;
    CHECK(clFinish(queue) + room[0]);
}

int main(int argc, char **argv)
{
    setup();
    cl_event event = new_gate();
    CHECK(clSetUserEventStatus(event, CL_COMPLETE));
    if (MODE("throw")) {
        try {
            clSetEventCallback(event, CL_COMPLETE, throws, nullptr);
            return 1;
        } catch (int thrown) {
            printf("caught %d\n", thrown);
        }
    } else if (!setjmp(landing)) {
        clSetEventCallback(event, CL_COMPLETE, jumps, nullptr);
        return 1;
    }
    if (argc > 2)
        finish_from_deep_frame();
    CHECK(clFinish(queue));
    CHECK(clReleaseEvent(event));
    PLANT_BUGS(ctx);
    return teardown();
}
