// Leaves a callback by an exception or a longjmp, on a driver that runs it inside the registering call.
#include "hazard.h"
#include <csetjmp>

static std::jmp_buf landing;

static void CL_CALLBACK throws(cl_event, cl_int, void *) { throw 7; }
static void CL_CALLBACK jumps(cl_event, cl_int, void *) { std::longjmp(landing, 1); }

// For some depth, the layer's frames of this call lie where those of the callback did.
__attribute__((noinline)) static void finish_from_depth(size_t bytes)
{
    volatile char *room = (volatile char *)__builtin_alloca(bytes + 1);
    room[0] = 0;
    CHECK(clFinish(queue) + room[0]);
}

__attribute__((noinline)) static bool jump_out_of_callback(cl_event event)
{
    if (setjmp(landing))
        return true;
    clSetEventCallback(event, CL_COMPLETE, jumps, nullptr);
    return false;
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
    } else if (MODE("sweep")) {
        for (size_t depth = 0; depth < 8192; depth += 64) {
            if (!jump_out_of_callback(event))
                return 1;
            finish_from_depth(depth);
        }
    } else if (!jump_out_of_callback(event)) {
        return 1;
    }
    if (argc > 2)
        finish_from_depth(128 * 1024);
    CHECK(clFinish(queue));
    CHECK(clReleaseEvent(event));
    PLANT_BUGS(ctx);
    return teardown();
}
