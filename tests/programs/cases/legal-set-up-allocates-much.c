/* A set-up phase makes and uploads many buffers, and the loop that follows makes none. That is no growth. */
#include "steps.h"

#define TILES 6000

int main(void)
{
    static cl_mem tiles[TILES];
    setup();
    for (int i = 0; i < TILES; i++) {
        tiles[i] = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, 64, NULL, &err));
        CHECK(clEnqueueWriteBuffer(queue, tiles[i], CL_TRUE, 0, sizeof i, &i, NOW, NULL));
    }
    for (int step = 0; step < 100; step++) {
        CHECK(FILL(queue, tiles[step], 0, 64, NOW, NULL));
        CHECK(clFinish(queue));
    }
    for (int i = 0; i < TILES; i++)
        CHECK(clReleaseMemObject(tiles[i]));
    return teardown();
}
