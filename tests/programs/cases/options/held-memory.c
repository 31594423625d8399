/* Usage: held-memory SCENE. Releases all that it makes, and prints the most MiB that the test driver still had. */
#include "../steps.h"

#define MIB ((size_t)1 << 20)
#define MEMORY_IN_USE 0x7C15
#define ROUNDS 40

static cl_ulong most;

static cl_mem large_buffer(cl_context c) { return made(clCreateBuffer(c, 0, 8 * MIB, NULL, &err)); }

static void measure(void)
{
    cl_ulong now = device_number(MEMORY_IN_USE);
    most = now > most ? now : most;
}

static void events(void)
{
    for (int round = 0; round < ROUNDS; round++, measure()) {
        cl_event done;
        cl_mem data = large_buffer(ctx);
        CHECK(FILL(queue, data, 0, 64, NOW, &done));
        wait_and_release(done);
        CHECK(clReleaseMemObject(data));
    }
}

static void kernels(void)
{
    for (int round = 0; round < ROUNDS; round++, measure()) {
        cl_kernel k = new_kernel("bump");
        cl_mem data = large_buffer(ctx);
        set_buffer(k, 0, data);
        CHECK(clReleaseKernel(k));
        CHECK(clReleaseMemObject(data));
    }
}

/* Each image is small, and keeps a large buffer through a sub-buffer. */
static void images(void)
{
    for (int round = 0; round < ROUNDS; round++, measure()) {
        cl_mem whole = large_buffer(ctx), part = SUB_BUFFER(whole, 0, 4096);
        const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 64, .buffer = part};
        cl_mem image = made(clCreateImage(ctx, 0, &(cl_image_format){CL_RGBA, CL_UNORM_INT8}, &shape, NULL, &err));
        CHECK(clReleaseMemObject(whole));
        CHECK(clReleaseMemObject(part));
        CHECK(clReleaseMemObject(image));
    }
}

static void contexts(void)
{
    cl_context all[ROUNDS];
    for (int round = 0; round < ROUNDS; round++, measure())
        CHECK(clReleaseMemObject(large_buffer(all[round] = new_context())));
    for (int round = 0; round < ROUNDS; round++)
        CHECK(clReleaseContext(all[round]));
}

/* The specification leaves a release undefined while a command waits for an unset user event, and the program
 * makes none then. Prints what the driver released meanwhile. */
static void gate(void)
{
    cl_mem data = new_buffer(ctx);
    for (int round = 0; round < 4; round++)
        CHECK(clReleaseMemObject(large_buffer(ctx)));
    cl_event closed = new_gate();
    CHECK(FILL(queue, data, 0, 64, AFTER(closed), NULL));
    cl_ulong before = device_number(MEMORY_IN_USE);
    shared_program = build_program(ctx, SOURCE);
    most = before - device_number(MEMORY_IN_USE);
    open_gate(closed);
    CHECK(clReleaseMemObject(data));
}

int main(int argc, char **argv)
{
    ASSERT(argc == 2);
    setup();
    if (!strcmp(argv[1], "events"))
        events();
    else if (!strcmp(argv[1], "kernels"))
        kernels();
    else if (!strcmp(argv[1], "images"))
        images();
    else if (!strcmp(argv[1], "contexts"))
        contexts();
    else
        gate();
    printf("%zu\n", (size_t)most / MIB);
    return teardown();
}
