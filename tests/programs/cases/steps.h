/* Short forms of common calls. Those that may be blamed are macros, so that the line is the case's own. */
#ifndef STEPS_H
#define STEPS_H

#include "case.h"
#include <pthread.h>

#ifdef FIXED
#define IS_FIXED 1
#else
#define IS_FIXED 0
#endif

#define NOW 0, NULL
#define AFTER(event) 1, &(event)

static const size_t ITEMS = COUNT;
static const cl_int SEVEN = 7;

/* The last arguments are NOW or AFTER(event), and where the new event goes. */
#define LAUNCH(q, k, ...) clEnqueueNDRangeKernel(q, k, 1, NULL, &ITEMS, NULL, __VA_ARGS__)
#define FILL(q, m, offset, size, ...) clEnqueueFillBuffer(q, m, &SEVEN, sizeof SEVEN, offset, size, __VA_ARGS__)
#define FILL_SVM(q, p, ...) clEnqueueSVMMemFill(q, p, &SEVEN, sizeof SEVEN, 64, __VA_ARGS__)
#define FREE_SVM(q, p, ...) clEnqueueSVMFree(q, 1, (void *[]){p}, NULL, NULL, __VA_ARGS__)
#define MAP(q, m, flags, offset, size) made(clEnqueueMapBuffer(q, m, CL_TRUE, flags, offset, size, NOW, NULL, &err))
#define SUB_BUFFER(m, offset, size) \
    made(clCreateSubBuffer(m, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){offset, size}, &err))

/* Passes on what a call made that reports to `err`. */
static inline void *made(void *object)
{
    CHECK(err);
    return object;
}

static inline void *new_svm(void)
{
    void *memory = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0);
    ASSERT(memory);
    return memory;
}

static inline void need_out_of_order(void)
{
    need(device_number(CL_DEVICE_QUEUE_PROPERTIES) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, "out-of-order queues");
}

static inline cl_command_queue queue_with(cl_command_queue_properties properties)
{
    return made(clCreateCommandQueue(ctx, device, properties, &err));
}

static inline void close_queue(cl_command_queue q)
{
    CHECK(clFinish(q));
    CHECK(clReleaseCommandQueue(q));
}

static inline void wait_and_release(cl_event event)
{
    CHECK(clWaitForEvents(1, &event));
    CHECK(clReleaseEvent(event));
}

static inline cl_int status_of(cl_event event)
{
    cl_int status;
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

/* A destructor callback for await_flag. */
static inline void CL_CALLBACK raise_flag(cl_mem destroyed, void *flag)
{
    (void)destroyed;
    atomic_store((atomic_int *)flag, 1);
}

/* For what only the driver in icd/ offers or pretends. */
static inline void need_test_driver(void)
{
    char vendor[256] = "";
    CHECK(clGetPlatformInfo(platform, CL_PLATFORM_VENDOR, sizeof vendor, vendor, NULL));
    need(strcmp(vendor, "clsan") == 0, "the test driver");
}

static inline void run_in_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument));
    CHECK(pthread_join(thread, NULL));
}

#endif
