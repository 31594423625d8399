/* Calls exit from awkward places. */
#include "hazard.h"

static cl_event gate;
static atomic_int rounds, about_to_block;
static pthread_t main_thread;

static void clean_up(void)
{
    PLANT_BUGS(ctx);
    if (gate)
        CHECK(clReleaseEvent(gate));
    teardown_without_waiting();
    puts("cleaned up");
}

static void *stay_busy(void *unused)
{
    cl_context own = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    for (;; rounds++)
        CHECK(clReleaseMemObject(small_buffer(own)));
    return unused;
}

static void on_signal(int signal)
{
    (void)signal;
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    exit(0);
}

static void on_trap(int signal) { exit(signal != SIGTRAP); }

static void *interrupt(void *unused)
{
    await_blocked_main_thread(&about_to_block);
    pthread_kill(main_thread, SIGUSR1);
    return unused;
}

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *unused)
{
    (void)event, (void)unused;
    exit(status);
}

int main(int argc, char **argv)
{
    setup();
    if (MODE("trap")) {
        signal(SIGTRAP, on_trap);
        PLANT_BUGS(ctx);
        return 1;
    }
    atexit(clean_up);
    if (MODE("threads")) {
        for (int i = 0; i < 4; i++)
            start_thread(stay_busy, NULL);
        while (rounds < 2000)
            usleep(1000);
        return 0;
    }
    gate = new_gate();
    if (MODE("signal")) {
        signal(SIGUSR1, on_signal);
        main_thread = pthread_self();
        start_thread(interrupt, NULL);
        about_to_block = 1;
        clWaitForEvents(1, &gate);
        return 1;
    }
    CHECK(clSetEventCallback(gate, CL_COMPLETE, on_complete, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    for (;;)
        pause();
}
