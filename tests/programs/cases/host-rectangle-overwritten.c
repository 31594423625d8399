/* Only the rows of a rectangle are the transfer's source. The gaps between them are the application's. */
#include "steps.h"

int main(void)
{
    static volatile char picture[16][256];
    setup();
    cl_mem data = new_buffer(ctx);
    const size_t zero[3] = {0}, corner[3] = {32, 2, 0}, size[3] = {64, 8, 1};
    cl_event gate = new_gate();
    void *source = (void *)picture;
    CHECK(clEnqueueWriteBufferRect(queue, data, CL_FALSE, zero, corner, size, 0, 0, 256, 0, source, AFTER(gate), NULL)); // expect: host-memory-changed
    picture[1][32] = picture[5][31] = picture[5][96] = picture[10][32] = 1;
    if (!IS_FIXED)
        picture[5][95] = 1;
    open_gate(gate);
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
