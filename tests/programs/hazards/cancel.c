/* Makes calls with a cancellation pending. The driver has no cancellation point, so the layer must add none. */
#include "hazard.h"

static int survived;

static void *work(void *unused)
{
    CHECK(pthread_cancel(pthread_self()));
    cl_context own = new_context();
    cl_mem buffer = small_buffer(own);
    CHECK(clReleaseMemObject(buffer));
    if (getenv("PLANT"))
        clReleaseMemObject(buffer);
    CHECK(clReleaseContext(own));
    survived = 1;
    pthread_testcancel();
    return unused;
}

int main(void)
{
    void *result;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CHECK(pthread_join(start_thread(work, NULL), &result));
    ASSERT(survived && result == PTHREAD_CANCELED);
    return 0;
}
