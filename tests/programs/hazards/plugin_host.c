/* Loads and unloads a plug-in, and with it the loader, more often than the layer has room for loaders. */
#include "hazard.h"

int main(int argc, char **argv)
{
    ASSERT(argc == 2 && !dlsym(RTLD_DEFAULT, "clGetPlatformIDs"));
    for (int round = 0; round < 12; round++) {
        void *plugin = dlopen(argv[1], RTLD_NOW);
        ASSERT(plugin);
        ((void (*)(void))dlsym(plugin, "work"))();
        CHECK(dlclose(plugin));
        puts("closed");
    }
    return 0;
}
