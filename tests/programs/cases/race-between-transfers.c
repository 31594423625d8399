/* Transfers on two queues meet in each way that memory can be named. Their bytes are known, so each is an error. */
#include "steps.h"

static cl_command_queue other;
static cl_int host[2][COUNT];

static void finish_both(void)
{
    CHECK(clFinish(other));
    CHECK(clFinish(queue));
}

static void sub_buffer_and_parent(void)
{
    cl_mem whole = new_buffer(ctx), half = SUB_BUFFER(whole, BYTES / 2, BYTES / 2);
    CHECK(FILL(queue, half, 0, 16, NOW, NULL));
    CHECK(FILL(other, whole, 0, BYTES / 2 + (IS_FIXED ? 0 : 4), NOW, NULL)); // expect: race
    finish_both();
    CHECK(clReleaseMemObject(half));
    CHECK(clReleaseMemObject(whole));
}

static void rectangles(void)
{
    cl_mem grid = new_buffer(ctx);
    size_t zero[3] = {0}, right[3] = {IS_FIXED ? 32 : 28, 2, 0}, size[3] = {32, 8, 1};
    CHECK(clEnqueueWriteBufferRect(queue, grid, CL_FALSE, zero, zero, size, 64, 0, 0, 0, host[0], NOW, NULL));
    CHECK(clEnqueueReadBufferRect(other, grid, CL_FALSE, right, zero, size, 64, 0, 0, 0, host[1], NOW, NULL)); // expect: race
    finish_both();
    CHECK(clReleaseMemObject(grid));
}

static void through_a_host_array(void)
{
    cl_mem from = new_buffer(ctx), to = new_buffer(ctx);
    CHECK(clEnqueueReadBuffer(queue, from, IS_FIXED, 0, BYTES, host[0], NOW, NULL));
    CHECK(clEnqueueWriteBuffer(other, to, CL_TRUE, 0, BYTES, host[0], NOW, NULL)); // expect: race
    finish_both();
    CHECK(clReleaseMemObject(from));
    CHECK(clReleaseMemObject(to));
}

static void map_overtakes_fill(void)
{
    cl_mem data = new_buffer(ctx);
    CHECK(FILL(queue, data, 0, BYTES, NOW, NULL));
    void *mapped = MAP(IS_FIXED ? queue : other, data, CL_MAP_READ, 0, BYTES); // expect: race
    CHECK(clEnqueueUnmapMemObject(other, data, mapped, NOW, NULL));
    finish_both();
    CHECK(clReleaseMemObject(data));
}

int main(void)
{
    setup();
    other = new_queue(ctx);
    sub_buffer_and_parent();
    rectangles();
    through_a_host_array();
    map_overtakes_fill();
    close_queue(other);
    return teardown();
}
