/* Prints what becomes of a faulty call, and whether the driver answered it: only the layer clears the event. */
#include "../steps.h"
#include <signal.h>
#include <sys/resource.h>

static volatile sig_atomic_t traps;

static void count_trap(int number) { traps++; }

int main(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGTRAP, count_trap);
    setup();
    cl_mem data = new_buffer(ctx);
    CHECK(clReleaseMemObject(data));
    cl_event event = (cl_event)&err;
    cl_int status = FILL(queue, data, 0, 64, NOW, &event); // expect: use-after-release
    printf("status %d, event %s, %d traps\n", status, event ? "untouched" : "NULL", traps);
    return teardown();
}
