/* Does everything on a 64 KiB stack, from the first call to the exit. */
#include "hazard.h"

static void *work(void *unused)
{
    setup();
    PLANT_BUGS(ctx);
    exit(teardown());
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    size_t smallest = PTHREAD_STACK_MIN, size = 64 * 1024;
    CHECK(pthread_attr_init(&attributes));
    CHECK(pthread_attr_setstacksize(&attributes, size < smallest ? smallest : size));
    CHECK(pthread_create(&thread, &attributes, work, NULL));
    pthread_join(thread, NULL);
    return 1;
}
