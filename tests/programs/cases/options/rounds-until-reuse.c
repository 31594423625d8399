/* Prints how many buffers come and go before one gets the first one's address. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_mem first = new_buffer(ctx), later;
    CHECK(clReleaseMemObject(first));
    int rounds = -1;
    do {
        CHECK(clReleaseMemObject(later = new_buffer(ctx)));
    } while (++rounds < 1000 && later != first);
    printf("%d\n", rounds);
    return teardown();
}
