/* Two threads share a kernel, and one sets its buffer and later its scalar between the other's setting and launch. */
#include "steps.h"

static const char *const SCALE = "kernel void scale(global int *v, int by) { v[get_global_id(0)] *= by; }\n";

static cl_kernel kernel;
static cl_mem own, others;

static void set_arguments(cl_mem data, cl_int by)
{
    set_buffer(kernel, 0, data);
    CHECK(clSetKernelArg(kernel, 1, sizeof by, &by));
}

static void *launch_on(void *data)
{
    set_arguments(data, 3);
    CHECK(LAUNCH(queue, kernel, NOW, NULL));
    return NULL;
}

static void let_other_thread_launch(cl_mem data)
{
    run_in_thread(launch_on, data);
#ifdef FIXED
    set_arguments(own, 2);
#endif
}

int main(void)
{
    setup();
    shared_program = build_program(ctx, SCALE);
    kernel = new_kernel("scale");
    own = new_buffer(ctx);
    others = new_buffer(ctx);

    set_arguments(own, 2);
    let_other_thread_launch(others);
    CHECK(LAUNCH(queue, kernel, NOW, NULL)); // expect: thread-race

    set_arguments(own, 2);
    let_other_thread_launch(own);
    CHECK(LAUNCH(queue, kernel, NOW, NULL)); // expect: thread-race

    /* This thread has set nothing since its launch, so it means to take what is there. */
    let_other_thread_launch(others);
    CHECK(LAUNCH(queue, kernel, NOW, NULL));

    CHECK(clFinish(queue));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(own));
    CHECK(clReleaseMemObject(others));
    return teardown();
}
