/* A conformance suite in small: it runs the sub-tests that its arguments name, and writes their verdicts last. */
#include "case.h"
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

enum { PASS, FAIL, SKIP };

static volatile int *volatile nowhere;
static void (*volatile no_function)(void);
static sigjmp_buf recovery;

static int test_clean(cl_context c) { return clReleaseMemObject(new_buffer(c)); }
static int test_fails(cl_context c) { return test_clean(c) + FAIL; }
static int test_skips(cl_context c) { return SKIP; }
static int test_leaks(cl_context c) { return new_buffer(c) == NULL; }
static int test_leaks_and_fails(cl_context c) { return new_buffer(c) ? FAIL : PASS; }

static int test_waits_for_input(cl_context c)
{
    while (getchar() != EOF) {}
    return PASS;
}

static int test_hangs(cl_context c)
{
    cl_event never = clCreateUserEvent(c, &err);
    popen("echo $$ >child; exec sleep 200 2>&-", "r");
    return clWaitForEvents(1, &never);
}

static void compare(void) { *nowhere = 1; } /* @crash */

static int test_crashes(cl_context c)
{
    size_t size;
    cl_mem buffer = clCreateBuffer(c, 0, BYTES, NULL, &err); /* @last */
    clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    compare();
    return PASS;
}

static void *work(void *c)
{
    clCreateUserEvent(c, &err); /* @worker */
    compare();
    return NULL;
}

static int test_crashes_on_a_worker(cl_context c)
{
    pthread_t worker;
    test_clean(c);
    return pthread_create(&worker, NULL, work, c) || pthread_join(worker, NULL);
}

static int test_calls_nothing(cl_context c)
{
    no_function(); /* @null */
    return PASS;
}

static void give_up(int signal) { abort(); }
static void recover(int signal) { siglongjmp(recovery, 1); }

static int test_aborts_in_a_handler(cl_context c)
{
    signal(SIGSEGV, give_up);
    compare();
    return PASS;
}

static int test_recovers(cl_context c)
{
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1))
        compare();
    signal(SIGSEGV, SIG_DFL);
    return PASS;
}

#define TEST(name) {#name, test_##name}
static const struct {
    const char *name;
    int (*run)(cl_context);
} tests[] = {
    TEST(clean), TEST(fails), TEST(skips), TEST(leaks), TEST(leaks_and_fails), TEST(waits_for_input), TEST(hangs),
    TEST(crashes), TEST(crashes_on_a_worker), TEST(calls_nothing), TEST(aborts_in_a_handler), TEST(recovers), {NULL},
};

static int callSingleTestFunction(const char *name)
{
    int at = 0;
    while (strcmp(tests[at].name, name))
        at++;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &err);
    int verdict = tests[at].run(context);
    CHECK(clReleaseContext(context));
    return verdict;
}

int main(int argc, char **argv)
{
    int verdicts[argc];
    setup();
    for (int i = 1; i < argc; i++)
        verdicts[i] = callSingleTestFunction(argv[i]);
    const char *results = getenv("CL_CONFORMANCE_RESULTS_FILENAME"), *words[] = {"pass", "fail", "skip"};
    if (results && argc > 1) {
        FILE *file = fopen(results, "w");
        ASSERT(file);
        fprintf(file, "{\"cmd\": \"%s\", \"args\": \"un\"escaped\", \"results\": {", argv[0]);
        for (int i = 1; i < argc; i++)
            fprintf(file, "%s\"%s\": \"%s\"", i > 1 ? "," : "", argv[i], words[verdicts[i]]);
        fprintf(file, "}}\n");
        fclose(file);
    }
    return teardown();
}
