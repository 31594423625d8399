/* Brings the loader in with it, and cleans up when it is unloaded. */
#include "hazard.h"

void work(void)
{
    setup();
    PLANT_BUGS(ctx);
}

__attribute__((destructor)) static void unload(void)
{
    teardown();
    puts("unloaded");
}
