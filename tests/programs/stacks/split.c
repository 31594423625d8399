/* GCC inlines the test at the top of `lazily`, and moves the rest into `lazily.part.0`. */
#include "stacks/start.h"

static cl_mem cached[4];

cl_mem lazily(int slot)
{
    if (__builtin_expect(cached[slot] != NULL, 1))
        return cached[slot];
    cl_int status;
    printf("making %d\n", slot);
    cached[slot] = clCreateBuffer(ctx, 0, 64, NULL, &status); // at: create
    printf("made %d with status %d\n", slot, status);
    printf("%d is at %p\n", slot, (void *)cached[slot]);
    ASSERT(!status);
    return cached[slot];
}

static FRAME void recurse(int depth)
{
    if (depth > 0)
        recurse(depth - 1); // at: again
    else
        lazily(3); // at: bottom
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    start();
    lazily(argc); // at: main-first
    lazily(argc + 1); // at: main-second
    recurse(2); // at: main-deep
    return clReleaseContext(ctx);
}
