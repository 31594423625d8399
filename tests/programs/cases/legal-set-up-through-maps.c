/* Three hundred MiB are made and filled through blocking maps: one set-up phase, and no growth. */
#include "case.h"

int main(void)
{
    setup();
    static cl_mem tiles[300];
    for (int i = 0; i < 300; i++) {
        tiles[i] = clCreateBuffer(ctx, CL_MEM_READ_WRITE, 1 << 20, NULL, &err);
        void *view = clEnqueueMapBuffer(queue, tiles[i], CL_TRUE, CL_MAP_WRITE, 0, 64, 0, NULL, NULL, &err);
        CHECK(clEnqueueUnmapMemObject(queue, tiles[i], view, 0, NULL, NULL));
    }
    for (int i = 0; i < 300; i++)
        CHECK(clReleaseMemObject(tiles[i]));
    return teardown();
}
