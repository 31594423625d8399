/* A handle from a query may be used without a retain, and may be kept with one. A root device has no count. */
#include "steps.h"

int main(void)
{
    setup();
    cl_mem whole = new_buffer(ctx), part = SUB_BUFFER(whole, 0, 1024), parent;
    cl_event filled;
    CHECK(FILL(queue, whole, 0, BYTES, NOW, &filled));

    cl_command_queue its_queue;
    cl_context its_context;
    cl_device_id its_device;
    CHECK(clGetEventInfo(filled, CL_EVENT_COMMAND_QUEUE, sizeof its_queue, &its_queue, NULL));
    CHECK(clGetCommandQueueInfo(its_queue, CL_QUEUE_CONTEXT, sizeof its_context, &its_context, NULL));
    CHECK(clGetCommandQueueInfo(its_queue, CL_QUEUE_DEVICE, sizeof its_device, &its_device, NULL));
    CHECK(clFinish(its_queue));
    CHECK(clReleaseMemObject(new_buffer(its_context)));
    CHECK(clReleaseDevice(its_device));
    CHECK(clReleaseDevice(its_device));

    CHECK(clGetMemObjectInfo(part, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL));
    CHECK(clRetainMemObject(parent));
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseMemObject(part));
    verify(parent, COUNT, 7);
    CHECK(clReleaseMemObject(parent));
    CHECK(clReleaseEvent(filled));
    return teardown();
}
