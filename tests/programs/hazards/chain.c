/* A million commands that each wait for the one before. Nobody waits until the end. */
#include "hazard.h"
#include <sys/resource.h>

static long peak_kib(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage));
    return usage.ru_maxrss;
}

int main(void)
{
    cl_event last, next;
    long halfway = 0;
    setup();
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &last));
    for (int link = 1; link < 1000000; link++) {
        CHECK(clEnqueueMarkerWithWaitList(queue, 1, &last, &next));
        CHECK(clReleaseEvent(last));
        last = next;
        if (link == 500000)
            halfway = peak_kib();
    }
    CHECK(clWaitForEvents(1, &last));
    CHECK(clReleaseEvent(last));
    printf("%ld KiB more in the second half, after %ld\n", peak_kib() - halfway, halfway);
    PLANT_BUGS(ctx);
    return teardown();
}
