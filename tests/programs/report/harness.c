/* A harness in the shape of the conformance suite's: it gives each test a context of its own. */
#include "case.h"
#include <pthread.h>

static int test_clean(cl_context context)
{
    return clReleaseMemObject(new_buffer(context)) != CL_SUCCESS;
}

static int test_leaks_a_buffer(cl_context context)
{
    return new_buffer(context) == NULL;
}

static int test_leaks_too(cl_context context)
{
    return !new_buffer(context) || !new_buffer(context);
}

static void *work(void *context)
{
    clCreateUserEvent(context, &err);
    return NULL;
}

static int test_leaks_on_a_worker(cl_context context)
{
    pthread_t worker;
    CHECK(clReleaseMemObject(new_buffer(context)));
    return pthread_create(&worker, NULL, work, context) || pthread_join(worker, NULL);
}

static int test_retains_the_context(cl_context context)
{
    return clRetainContext(context) != CL_SUCCESS; /* @retain */
}

__attribute__((noinline)) void RUNNER(int (*test)(cl_context))
{
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &err);
    CHECK(test(context));
    CHECK(clReleaseContext(context));
}

int main(void)
{
    int (*volatile tests[])(cl_context) = {test_clean, test_leaks_a_buffer, test_leaks_too, test_leaks_on_a_worker,
                                           test_retains_the_context};
    setup();
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++)
        RUNNER(tests[i]);
    clCreateSampler(ctx, CL_FALSE, CL_ADDRESS_NONE, CL_FILTER_NEAREST, &err);
    return teardown();
}
