/* Shared by the hazard programs. Each is correct unless PLANT is set in its environment. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifdef __cplusplus
#include <atomic>
using std::atomic_int;
#endif
#include "case.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* A double release and a leak on the caller's line, which it prints for the test. */
#define PLANT_BUGS(context)                                                          \
    do {                                                                             \
        if (!getenv("PLANT"))                                                        \
            break;                                                                   \
        cl_mem twice = clCreateBuffer(context, CL_MEM_READ_WRITE, 16, NULL, NULL);   \
        ASSERT(twice && clCreateBuffer(context, CL_MEM_READ_WRITE, 32, NULL, NULL)); \
        CHECK(clReleaseMemObject(twice));                                            \
        clReleaseMemObject(twice);                                                   \
        printf("planted at %s:%d\n", strrchr(__FILE__, '/') + 1, __LINE__);          \
        fflush(stdout);                                                              \
    } while (0)

#define MODE(name) (argc > 1 && !strcmp(argv[1], name))

/* Unlike new_buffer, it may be called by many threads. */
static inline cl_mem small_buffer(cl_context context)
{
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
    ASSERT(buffer);
    return buffer;
}

/* While it exists, the layer sees every free of the process. */
static inline cl_mem lend_memory(void)
{
    static char storage[64];
    cl_mem buffer = clCreateBuffer(ctx, CL_MEM_USE_HOST_PTR, sizeof storage, storage, NULL);
    ASSERT(buffer);
    return buffer;
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument));
    return thread;
}

static inline void await_child(pid_t child)
{
    int status = -1;
    ASSERT(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(status);
}

/* Returns once the main thread sleeps, which it can only do in the call that it is about to make. */
static inline void await_blocked_main_thread(atomic_int *about_to_block)
{
    for (char state = 'R'; state != 'S'; usleep(1000)) {
        if (!atomic_load(about_to_block))
            continue;
        FILE *stat = fopen("/proc/self/stat", "r");
        ASSERT(stat && fscanf(stat, "%*d %*s %c", &state) == 1);
        fclose(stat);
    }
}
