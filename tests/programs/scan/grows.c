/* The scan's own allocations make the heap grow, past freed memory that has a lost handle. The buffer's size is its
 * line number. */
#include "case.h"
#include <malloc.h>

enum { COPIES = 1 << 20 };
static volatile cl_mem *volatile dangling;

__attribute__((noinline)) static void lose(void)
{
    cl_mem buffer = clCreateBuffer(ctx, 0, __LINE__, NULL, NULL); // lost
    volatile cl_mem *block = malloc(COPIES * sizeof *block);
    for (int at = COPIES - 100; at < COPIES; at++)
        block[at] = buffer;
    dangling = &block[COPIES - 50];
    free((void *)block);
}

int main(void)
{
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    setup();
    lose();
    return teardown();
}
