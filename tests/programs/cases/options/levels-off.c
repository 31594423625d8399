/* Usage: levels-off SCENE WARM_UP. Fills every bounded history, and prints how many bytes of the heap each further
 * round then takes. */
#include "../steps.h"
#include <malloc.h>

static void round_on(cl_context c, cl_command_queue q, cl_bool waits)
{
    cl_event mapped;
    cl_mem data = made(clCreateBuffer(c, 0, 64, NULL, &err));
    void *view = made(clEnqueueMapBuffer(q, data, waits, CL_MAP_WRITE, 0, 64, NOW, &mapped, &err));
    CHECK(clEnqueueUnmapMemObject(q, data, view, NOW, NULL));
    clSVMFree(c, clSVMAlloc(c, CL_MEM_READ_WRITE, 64, 0));
    CHECK(clReleaseMemObject(data));
    CHECK(clReleaseEvent(mapped));
}

static void run(const char *scene, long rounds)
{
    while (rounds--) {
        if (strcmp(scene, "contexts")) {
            round_on(ctx, queue, strcmp(scene, "never-waits") != 0);
            continue;
        }
        cl_context c = new_context();
        cl_command_queue q = new_queue(c);
        round_on(c, q, CL_TRUE);
        CHECK(clReleaseContext(c));
        close_queue(q);
    }
}

static long heap(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

int main(int argc, char **argv)
{
    ASSERT(argc == 3);
    setup();
    long rounds = atol(argv[2]);
    run(argv[1], rounds);
    long level = heap();
    run(argv[1], rounds / 2);
    printf("%ld\n", (heap() - level) / (rounds / 2));
    return teardown();
}
