/* Usage: scenes SCENE [COUNT]. Each scene gives traces and logs something to show. */
#define _GNU_SOURCE
#include "case.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static long count;

static void *churn(void *unused)
{
    for (long i = 0; i < count; i++)
        CHECK(clReleaseMemObject(new_buffer(ctx)));
    return unused;
}

static void scene_churn(void) { churn(NULL); }

/* buffer#1 is held by sub-buffer#1 for a while. buffer#2 leaks. */
static void scene_objects(void)
{
    cl_mem whole = new_buffer(ctx);
    cl_buffer_region region = {0, 128};
    cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &err);
    CHECK(err);
    size_t size;
    CHECK(clGetMemObjectInfo(whole, CL_MEM_SIZE, sizeof size, &size, NULL));
    ASSERT(!clCreateBuffer(ctx, CL_MEM_READ_ONLY, 0, NULL, &err));
    new_buffer(ctx);
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseMemObject(part));
    ASSERT(clReleaseMemObject(part) == CL_INVALID_MEM_OBJECT);
}

/* A fill on queue#1, and a kernel and a marker on queue#2 that both wait for it. Only queue#2 profiles. */
static void scene_commands(void)
{
    cl_command_queue timed = clCreateCommandQueue(ctx, device, CL_QUEUE_PROFILING_ENABLE, &err);
    CHECK(err);
    cl_mem buffer = new_buffer(ctx);
    cl_kernel kernel = new_kernel("bump");
    set_buffer(kernel, 0, buffer);
    cl_event filled, bumped;
    cl_int zero = 0;
    size_t size = COUNT;
    CHECK(clEnqueueFillBuffer(queue, buffer, &zero, sizeof zero, 0, BYTES, 0, NULL, &filled));
    CHECK(clFlush(queue));
    CHECK(clEnqueueNDRangeKernel(timed, kernel, 1, NULL, &size, NULL, 1, &filled, &bumped));
    CHECK(clEnqueueMarkerWithWaitList(timed, 1, &filled, NULL));
    ASSERT(clEnqueueMarker(timed, NULL) == CL_INVALID_VALUE);
    CHECK(clFinish(timed));
    cl_ulong start, end;
    CHECK(clGetEventProfilingInfo(bumped, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(bumped, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    printf("%llu\n", (unsigned long long)(end - start));
    CHECK(clReleaseEvent(filled));
    CHECK(clReleaseEvent(bumped));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseCommandQueue(timed));
}

static void CL_CALLBACK die(cl_mem buffer, void *unused) { raise(SIGKILL); }

static void scene_killed(void)
{
    churn(NULL);
    cl_mem fatal = new_buffer(ctx);
    CHECK(clSetMemObjectDestructorCallback(fatal, die, NULL));
    clReleaseMemObject(fatal);
}

static void *churn_for_ever(void *unused)
{
    for (;;)
        churn(unused);
}

/* The kill finds the other threads anywhere, such as halfway through a packet. */
static void scene_killed_midway(void)
{
    pthread_t thread;
    for (int i = 0; i < 3; i++)
        ASSERT(!pthread_create(&thread, NULL, churn_for_ever, NULL));
    churn(NULL);
    raise(SIGKILL);
}

/* 50 rounds of four threads. Each thread releases a buffer that the main thread made. */
static void *release_and_churn(void *buffer)
{
    CHECK(clReleaseMemObject(buffer));
    return churn(NULL);
}

static void scene_threads(void)
{
    for (int round = 0; round < 50; round++) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++)
            ASSERT(!pthread_create(&threads[i], NULL, release_and_churn, new_buffer(ctx)));
        for (int i = 0; i < 4; i++)
            ASSERT(!pthread_join(threads[i], NULL));
    }
}

/* The parent makes 2 * count buffers, and the child count, in a context of its own. */
static void scene_fork(void)
{
    churn(NULL);
    pid_t child = fork();
    if (child == 0) {
        ctx = new_context();
        churn(NULL);
        CHECK(clReleaseContext(ctx));
        _exit(0);
    }
    churn(NULL);
    int status;
    ASSERT(waitpid(child, &status, 0) == child && status == 0);
}

static void scene_pile(void)
{
    for (long i = 0; i < count; i++) {
        clCreateUserEvent(ctx, &err);
        CHECK(err);
    }
}

/* Like a daemon: every descriptor now names the program's own file, and the folder is another. */
static void scene_descriptors(void)
{
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    int own = open("own.txt", O_WRONLY | O_CREAT, 0666);
    for (int fd = own + 1; fd < 900; fd++)
        ASSERT(dup2(own, fd) == fd);
    ASSERT(chdir("/") == 0);
    churn(NULL);
}

static long peak_kib(void)
{
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "VmHWM: %ld", &kib);
    fclose(status);
    ASSERT(kib > 0);
    return kib;
}

/* Prints by how many KiB memory rose while the number of calls grew tenfold. */
static void scene_memory(void)
{
    churn(NULL);
    long before = peak_kib();
    for (int i = 0; i < 9; i++)
        churn(NULL);
    printf("%ld\n", peak_kib() - before);
}

static void scene_text(void)
{
    CHECK(clReleaseKernel(new_kernel("bump")));
    ASSERT(!clCreateKernel(shared_program, "a\"\n\033[2Jb", &err));
}

/* Says that it is running, and goes on when its input ends. */
static void scene_wait(void)
{
    puts("running");
    fflush(stdout);
    getchar();
    churn(NULL);
}

static int survived;

/* Every call here is made with a cancellation pending, and none may act on it. */
static void *churn_while_cancelled(void *unused)
{
    ASSERT(!pthread_cancel(pthread_self()));
    churn(NULL);
    cl_mem buffer = new_buffer(ctx);
    CHECK(clReleaseMemObject(buffer));
    ASSERT(clReleaseMemObject(buffer) == CL_INVALID_MEM_OBJECT);
    survived = 1;
    pthread_testcancel();
    return unused;
}

static void scene_cancelled(void)
{
    pthread_t thread;
    void *result;
    ASSERT(!pthread_create(&thread, NULL, churn_while_cancelled, NULL));
    ASSERT(!pthread_join(thread, &result));
    ASSERT(survived && result == PTHREAD_CANCELED);
}

/* The child's first call opens the trace and the log anew. */
static void scene_cancelled_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        ASSERT(!pthread_cancel(pthread_self()));
        ctx = new_context();
        churn(NULL);
        CHECK(clReleaseContext(ctx));
        _exit(42);
    }
    int status;
    ASSERT(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 42);
}

#define SCENE(name) {#name, scene_##name}

static const struct {
    const char *name;
    void (*play)(void);
} scenes[] = {SCENE(churn), SCENE(objects), SCENE(commands),    SCENE(killed), SCENE(killed_midway), SCENE(threads),
              SCENE(fork),  SCENE(pile),    SCENE(descriptors), SCENE(memory), SCENE(text),          SCENE(wait),
              SCENE(cancelled), SCENE(cancelled_child)};

int main(int argc, char **argv)
{
    count = argc > 2 ? atol(argv[2]) : 1;
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (!strcmp(argv[1], scenes[i].name)) {
            setup();
            scenes[i].play();
            return teardown();
        }
    }
    return 2;
}
