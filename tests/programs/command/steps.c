/* Makes a context, does what each argument says, and cleans up. */
#include "case.h"
#include <signal.h>

static cl_mem buffer(void)
{
    cl_mem made = clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err);
    CHECK(err);
    return made;
}

static void on_term(int signal) { (void)signal; }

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
