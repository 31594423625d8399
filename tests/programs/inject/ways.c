/* Ways to meet a failed call. The argument names one. */
#include "case.h"
#include <assert.h>
#include <signal.h>

static cl_mem buffer(void) { return clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err); }
static cl_int mark(void) { return clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL); }

static int loops(void)
{
    for (volatile int round = 0; round < 2000; round++)
        if (mark() || clFinish(queue))
            return 1;
    return 0;
}

static int always_leaks(void)
{
    if (!buffer())
        return 1;
    return mark() != CL_SUCCESS;
}

static cl_mem cached(void)
{
    static cl_mem volatile cache;
    return cache ? cache : (cache = clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err));
}

static int fills_cache_later(void)
{
    int failed = mark() || !cached();
    return !cached() || failed;
}

static int exits(void)
{
    cl_mem a = new_buffer(ctx);
    cl_mem b = new_buffer(ctx);
    CHECK(mark());
    if (mark()) {
        clReleaseMemObject(a);
        clReleaseMemObject(a); // twice
        exit(1);
    }
    clReleaseMemObject(a);
    clReleaseMemObject(b);
    return 0;
}

/* Its caller leaves the context on every error, but this function cleans up on all paths but one. */
static int forgets_once(void)
{
    cl_mem data = clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err); // forgotten
    if (!data)
        return 1;
    if (mark())
        return 1;
    int failed = mark();
    failed = failed || mark();
    clReleaseMemObject(data);
    return failed;
}

static int allocates(void)
{
    void *first = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0);
    void *second = first ? clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0) : NULL;
    if (!second)
        return 1;
    clSVMFree(ctx, first);
    clSVMFree(ctx, second);
    return 0;
}

/* Only the first run makes the call. */
static int varies(void)
{
    if (access("seen", F_OK) == 0)
        return 0;
    fclose(fopen("seen", "w"));
    return mark();
}

/* All runs but the first have a leak, whatever fails. */
static int warms_up(void)
{
    int failed = mark();
    if (access("warm", F_OK) == 0)
        return !buffer() || failed;
    fclose(fopen("warm", "w"));
    return failed;
}

/* One helper makes an object that lives for good, and one that an error path loses. */
static int shares_a_helper(void)
{
    static cl_mem volatile for_good;
    cl_mem temporary = (for_good = buffer()) ? buffer() : NULL;
    if (!temporary || mark())
        return 1;
    return clReleaseMemObject(temporary);
}

static int is_exiting_early;
static volatile int *volatile nowhere;

static void crash_at_exit(void)
{
    if (is_exiting_early)
        *nowhere = 1; // at exit
}

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
    _exit(1);
}

/* Some drivers install such a handler. */
static void crashes_under_handler(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = raise_again, .sa_flags = SA_NODEFER}, NULL);
    volatile int word, *volatile pointer = mark() ? NULL : &word;
    *pointer = 1; // faults
}

int main(int argc, char **argv)
{
    int failed = 0;
#define IS(name) (argc > 1 && !strcmp(argv[1], name))
    atexit(crash_at_exit);
    setup();
    if (IS("loops"))
        failed = loops();
    if (IS("always-leaks"))
        failed = always_leaks();
    if (IS("cache"))
        failed = fills_cache_later();
    if (IS("exits"))
        failed = exits();
    if (IS("forgets") && forgets_once())
        return 1;
    if (IS("allocates"))
        failed = allocates();
    if (IS("varies"))
        failed = varies();
    if (IS("warms-up"))
        failed = warms_up();
    if (IS("pends")) {
        cl_mem data = new_buffer(ctx);
        CHECK(clEnqueueCopyBuffer(queue, data, data, 0, 64, 64, 0, NULL, NULL));
        clReleaseMemObject(data);
        if (mark())
            return teardown_without_waiting() + atoi(argv[2]);
    }
    if (IS("helper"))
        failed = shares_a_helper();
    if (IS("exit-handler")) {
        cl_mem data = new_buffer(ctx);
        CHECK(clEnqueueCopyBuffer(queue, data, data, 0, 64, 64, 0, NULL, NULL));
        clReleaseMemObject(data);
        is_exiting_early = mark();
        if (is_exiting_early)
            exit(1);
    }
    if (IS("handler"))
        crashes_under_handler();
    if (IS("ignores"))
        mark();
    if (IS("asserts"))
        assert(mark() == CL_SUCCESS);
    if (IS("aborts") && mark())
        abort();
    if (IS("spins") && mark())
        for (;;)
            ;
    if (IS("reads") && getchar() == 'y')
        failed = mark();
    if (IS("sleeps") && mark()) {
        fclose(fopen("asleep", "w"));
        pause();
    }
    teardown();
    return failed != 0;
}
