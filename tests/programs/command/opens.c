/* Opens the loader that its argument names, and prints the number of platforms. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *loader = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    int (*list)(unsigned, void *, unsigned *) = loader ? dlsym(loader, "clGetPlatformIDs") : NULL;
    unsigned count = 0;
    if (list)
        list(0, NULL, &count);
    printf("%u\n", count);
    return 0;
}
