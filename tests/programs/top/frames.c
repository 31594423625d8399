/* Usage: frames [--faults]. Draws about 100 frames a second until its input ends. */
#include "case.h"
#include <poll.h>

#define TILES 48

static cl_mem cache[TILES];

/* Bounded: a miss replaces the tile that had the slot. */
static void fetch_tile(long frame)
{
    cl_mem *slot = &cache[frame % TILES];
    if (*slot)
        CHECK(clReleaseMemObject(*slot));
    *slot = clCreateBuffer(ctx, CL_MEM_READ_ONLY, 256 << 10, NULL, &err); // @cache
    CHECK(err);
}

static cl_mem take_thumbnail(void)
{
    cl_mem thumbnail = clCreateBuffer(ctx, CL_MEM_WRITE_ONLY, 64 << 10, NULL, &err); // @leak
    CHECK(err);
    return thumbnail;
}

static void draw(long frame)
{
    cl_mem scratch = clCreateBuffer(ctx, CL_MEM_READ_WRITE, 1 << 20, NULL, &err);
    CHECK(err);
    fetch_tile(frame);
    if (frame % 25 == 0)
        take_thumbnail();
    CHECK(clReleaseMemObject(scratch));
}

/* Three double releases, and seven commands that nobody waits for. */
static void commit_faults(void)
{
    cl_mem buffer = new_buffer(ctx);
    CHECK(clReleaseMemObject(buffer));
    for (int i = 0; i < 3; i++)
        clReleaseMemObject(buffer); // @double
    for (int i = 0; i < 7; i++)
        CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
}

int main(int argc, char **argv)
{
    struct pollfd input = {0, POLLIN};
    setup();
    if (argc > 1)
        commit_faults();
    for (long frame = 0; poll(&input, 1, 10) == 0; frame++) {
        draw(frame);
        if (frame == TILES) {
            printf("%d\n", getpid());
            fflush(stdout);
        }
    }
    for (int i = 0; i < TILES; i++)
        CHECK(clReleaseMemObject(cache[i]));
    CHECK(clFinish(queue));
    return teardown();
}
