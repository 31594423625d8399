/* Makes a context, does what each argument says, and cleans up. */
#include "case.h"
#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static cl_mem buffer(void)
{
    cl_mem made = clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err);
    CHECK(err);
    return made;
}

static void on_term(int signal) { (void)signal; }

static void limit(int resource, rlim_t most)
{
    struct rlimit limits;
    CHECK(getrlimit(resource, &limits));
    limits.rlim_cur = most;
    CHECK(setrlimit(resource, &limits));
}

static void work(void)
{
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    CHECK(clFinish(queue));
}

/* As Python's multiprocessing runs one. */
static void run_worker(void)
{
    if (fork() == 0) {
        setup();
        work();
        _exit(0);
    }
    wait(NULL);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    setup();
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i];
        if (!strcmp(step, "leak")) {
            buffer();
        } else if (!strcmp(step, "double-release")) {
            cl_mem twice = buffer();
            clReleaseMemObject(twice);
            clReleaseMemObject(twice);
        } else if (!strcmp(step, "block")) {
            cl_event never = clCreateUserEvent(ctx, &err);
            puts("blocking");
            clWaitForEvents(1, &never);
        } else if (!strcmp(step, "survive-term")) {
            signal(SIGTERM, on_term);
        } else if (!strcmp(step, "ids")) {
            printf("%d\n%d\n", getppid(), getpid());
        } else if (!strcmp(step, "read")) {
            getchar();
        } else if (!strcmp(step, "no-descriptors")) {
            limit(RLIMIT_NOFILE, 0);
        } else if (!strcmp(step, "descriptors")) {
            limit(RLIMIT_NOFILE, 256);
        } else if (!strcmp(step, "no-writes")) {
            limit(RLIMIT_FSIZE, 0);
        } else if (!strcmp(step, "work")) {
            work();
        } else if (!strcmp(step, "worker")) {
            run_worker();
        } else if (!strcmp(step, "look-up-unknown") || !strcmp(step, "call-unknown")) {
            cl_mem (*create)(cl_context, size_t) =
                clGetExtensionFunctionAddressForPlatform(platform, "clCreateBufferCLSANTEST");
            if (step[0] == 'c')
                CHECK(clReleaseMemObject(create(ctx, BYTES)));
        } else if (!strcmp(step, "deinit")) {
            /* As a current loader does when it shuts down. */
            void *layer = dlopen(getenv("OPENCL_LAYERS"), RTLD_NOW | RTLD_NOLOAD);
            CHECK(((cl_int(*)(void))dlsym(layer, "clDeinitLayer"))());
        } else if (!strcmp(step, "_exit")) {
            _exit(0);
        } else if (!strcmp(step, "kill")) {
            raise(SIGKILL);
        } else if (!strcmp(step, "fail")) {
            return teardown() + 7;
        } else {
            ASSERT(system(step) != -1);
        }
    }
    return teardown();
}
