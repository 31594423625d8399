/* Loads each argument by its relative path, leaves the folder, calls it, and unloads it. Prints the addresses. */
#include "stacks/start.h"
#include <dlfcn.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char folder[4096];
    ASSERT(getcwd(folder, sizeof folder));
    start();
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW);
        ASSERT(plugin && !chdir("/"));
        void (*work)(cl_context) = (void (*)(cl_context))dlsym(plugin, "work");
        printf("%p\n", (void *)work);
        work(ctx);
        ASSERT(!dlclose(plugin) && !chdir(folder));
    }
    return clReleaseContext(ctx);
}
