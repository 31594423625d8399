/* A library with a cache and a helper that allocates. Each argument is STEP or STEP=NUMBER, or test:NAME. */
#include "case.h"

#define APART __attribute__((noinline))

cl_mem cache[100];
static int cached;
static size_t size = 64;
static volatile int calls;

APART static void make(cl_mem *place)
{
    *place = clCreateBuffer(ctx, CL_MEM_READ_WRITE, size, NULL, &err);
    CHECK(err);
}

static void make_and_forget(void)
{
    static cl_mem forgotten;
    make(&forgotten);
    *(volatile cl_mem *)&forgotten = NULL;
}

APART static void fill_cache(void) { make(&cache[cached++]), calls += 1; }
APART static void blur(void) { make_and_forget(), calls += 2; }
APART static void sharpen(void) { make_and_forget(), calls += 3; }

int main(int argc, char **argv)
{
    setup();
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i], *number = strchr(step, '=');
        int count = number ? atoi(number + 1) : 1;
        if (!strncmp(step, "test:", 5)) {
            setenv("TEST", step + 5, 1);
        } else if (!strncmp(step, "size", 4)) {
            size = count;
        } else if (!strcmp(step, "forget-cache")) {
            memset(cache, 0, sizeof cache);
        } else if (!strcmp(step, "_exit")) {
            _exit(0);
        } else {
            void (*run)(void) = step[0] == 'c' ? fill_cache : step[0] == 'b' ? blur : sharpen;
            while (count--)
                run();
        }
    }
    return teardown();
}
