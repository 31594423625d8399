/* Blocks on a user event that nobody sets, until the process is ended in a way that runs no exit hook. */
#include "hazard.h"

static atomic_int about_to_block;

static void *end_process(void *how)
{
    await_blocked_main_thread(&about_to_block);
    if (!strcmp(how, "_exit"))
        _exit(0);
    if (!strcmp(how, "kill"))
        raise(SIGKILL);
    puts("blocked");
    fflush(stdout);
    return NULL;
}

int main(int argc, char **argv)
{
    setup();
    for (int i = 0; i < 3; i++)
        clCreateBuffer(ctx, CL_MEM_READ_WRITE, 100, NULL, NULL); /* at: buffers */
    cl_event gate = clCreateUserEvent(ctx, NULL); /* at: gate */
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
    start_thread(end_process, argv[argc - 1]);
    about_to_block = 1;
    CHECK(clFinish(queue)); /* at: finish */
    return 1;
}
