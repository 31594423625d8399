/* Releases buffers twice, the second time in functions that end in a jump. */
#include "stacks/start.h"

void drop_elsewhere(cl_mem buffer);

static cl_int (*volatile release)(cl_mem) = clReleaseMemObject;

static FRAME void drop(cl_mem buffer) { clReleaseMemObject(buffer); } // at: drop
static FRAME void relay(cl_mem buffer) { drop(buffer); } // at: relay
static FRAME void drop_by_pointer(cl_mem buffer) { release(buffer); } // at: by-pointer
static FRAME void stay(cl_mem buffer) { clReleaseMemObject(buffer); KEEP_FRAME(); } // at: stay
static FRAME void hop(cl_mem buffer) { stay(buffer); } // at: hop

static FRAME void either(cl_mem buffer, int which)
{
    if (which)
        drop(buffer);
    else
        relay(buffer);
}

static FRAME cl_mem released(void)
{
    cl_mem buffer = clCreateBuffer(ctx, 0, 4, NULL, NULL);
    ASSERT(!clReleaseMemObject(buffer));
    return buffer;
}

int main(int argc, char **argv)
{
    (void)argv;
    start();
    relay(released()); // at: main-relay
    drop_by_pointer(released()); // at: main-by-pointer
    hop(released()); // at: main-hop
    drop_elsewhere(released()); // at: main-elsewhere
    either(released(), argc); // at: main-either
    return clReleaseContext(ctx);
}
