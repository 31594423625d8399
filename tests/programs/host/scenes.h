/* A program of scenes runs the one that its argument names. A test finds lines by their `at:` marks. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../cases/steps.h"
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* Whole pages lie in it, whatever their size. */
#define LARGE (1 << 18)

#define SCENE(name) if (!strcmp(argv[1], name) && ++scenes_run)
#define READ(m, size, to, ...) CHECK(clEnqueueReadBuffer(queue, m, CL_FALSE, 0, size, to, __VA_ARGS__))
#define WRITE(m, size, from, ...) CHECK(clEnqueueWriteBuffer(queue, m, CL_FALSE, 0, size, from, __VA_ARGS__))
#define WRAP(storage, size) made(clCreateBuffer(ctx, CL_MEM_USE_HOST_PTR, size, storage, &err))
#define UNMAP(m, view) CHECK(clEnqueueUnmapMemObject(queue, m, view, NOW, NULL))
#define FINISH() CHECK(clFinish(queue))
#define RELEASE(m) CHECK(clReleaseMemObject(m))

static int scenes_run;
/* LARGE bytes of sevens. */
static cl_mem sevens;

static inline void begin(void)
{
    setup();
    sevens = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, LARGE, NULL, &err));
    CHECK(FILL(queue, sevens, 0, LARGE, NOW, NULL));
    FINISH();
}

static inline int end(void)
{
    ASSERT(scenes_run == 1);
    FINISH();
    RELEASE(sevens);
    return teardown();
}

static inline void *new_pages(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT(pages != MAP_FAILED);
    return pages;
}

static inline int all_are(const cl_int *values, size_t size, cl_int value)
{
    for (size_t i = 0; i < size / sizeof *values; i++)
        if (values[i] != value)
            return 0;
    return 1;
}

static inline void set_all(cl_int *values, size_t size, cl_int value)
{
    for (size_t i = 0; i < size / sizeof *values; i++)
        values[i] = value;
}
