/* Correct programs that lean on where host memory is and on when it is used. Each checks its own data. */
#include "scenes.h"

#define INTS (LARGE / sizeof(cl_int))

static cl_mem new_large(void) { return made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, LARGE, NULL, &err)); }

static void expect_in(cl_mem buffer, size_t offset, size_t size, cl_int value)
{
    cl_int *got = malloc(size);
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, size, got, NOW, NULL));
    ASSERT(all_are(got, size, value));
    free(got);
}

static atomic_int called;

static void CL_CALLBACK check_sevens(cl_event event, cl_int status, void *values)
{
    (void)event;
    ASSERT(status == CL_COMPLETE && all_are(values, LARGE, 7));
    called = 1;
}

static void CL_CALLBACK double_all(void *argument) { set_all(*(cl_int **)argument, LARGE, 2 * **(cl_int **)argument); }

static void *read_often(void *unused)
{
    cl_int *own = malloc(LARGE);
    for (int round = 0; round < 30; round++) {
        own[0] = own[INTS / 2] = 0;
        READ(sevens, LARGE, own, NOW, NULL);
        FINISH();
        ASSERT(own[0] == 7 && own[INTS / 2] == 7);
    }
    free(own);
    return unused;
}

__attribute__((noinline)) static void read_at_depth(int depth, cl_int *to)
{
    volatile int keeps_the_frame = depth;
    if (depth)
        read_at_depth(depth - 1, to);
    else
        READ(sevens, 64, to, NOW, NULL);
    (void)keeps_the_frame;
}

/* Its caller is not among the frames that a call stack keeps. */
__attribute__((noinline)) static void read_into_frame(void)
{
    cl_int local[16];
    read_at_depth(70, local);
    FINISH();
    ASSERT(all_are(local, sizeof local, 7));
}

static size_t below(size_t limit) { return (size_t)random() % limit; }

/* Random transfers on an in-order queue, between a buffer, a wrapped array, a plain array and a mapping, which overlap
 * while they are pending. `model` is what each must hold. */
static void shuffle(unsigned seed)
{
    enum { BUFFER, WRAPPED, PLAIN, PINNED, SIZE = 40000 };
    static unsigned char model[4][SIZE];
    unsigned char *storage = malloc(SIZE), *host[4] = {[PLAIN] = malloc(SIZE)};
    srandom(seed);
    for (size_t i = 0; i < sizeof model; i++)
        model[i / SIZE][i % SIZE] = random();
    cl_mem pinned = made(clCreateBuffer(ctx, CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR, SIZE, model[PINNED], &err));
    cl_mem device[] = {made(clCreateBuffer(ctx, CL_MEM_COPY_HOST_PTR, SIZE, model[BUFFER], &err)),
                       WRAP(memcpy(storage, model[WRAPPED], SIZE), SIZE)};
    memcpy(host[PLAIN], model[PLAIN], SIZE);
    host[PINNED] = MAP(queue, pinned, CL_MAP_READ | CL_MAP_WRITE, 0, SIZE);
    for (int step = 0; step < 150; step++) {
        size_t size = 1 + below(below(2) ? SIZE : 100), at = below(SIZE - size + 1), host_at = below(SIZE - size + 1);
        int d = below(2), h = PLAIN + below(2), blocks = below(8) == 0;
        unsigned char *view;
        switch (below(8)) {
        case 0: case 1: case 2:
            CHECK(clEnqueueReadBuffer(queue, device[d], blocks, at, size, host[h] + host_at, NOW, NULL));
            memcpy(model[h] + host_at, model[d] + at, size);
            break;
        case 3: case 4: case 5:
            CHECK(clEnqueueWriteBuffer(queue, device[d], blocks, at, size, host[h] + host_at, NOW, NULL));
            memcpy(model[d] + at, model[h] + host_at, size);
            break;
        case 6:
            view = made(clEnqueueMapBuffer(queue, device[d], CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, at, size, NOW, NULL, &err));
            ASSERT(d != WRAPPED || view == storage + at);
            CHECK(clEnqueueReadBuffer(queue, device[!d], CL_FALSE, 0, size / 2 + 1, view, NOW, NULL));
            memcpy(model[d] + at, model[!d], size / 2 + 1);
            if (below(2)) {
                FINISH();
                ASSERT(!memcmp(view, model[d] + at, size));
                view[size - 1] = ++model[d][at + size - 1];
            }
            UNMAP(device[d], view);
            break;
        default:
            FINISH();
            ASSERT(!memcmp(host[h], model[h], SIZE));
            memset(host[h] + at, step, size);
            memset(model[h] + at, step, size);
        }
    }
    UNMAP(pinned, host[PINNED]);
    cl_mem all[] = {device[BUFFER], device[WRAPPED], NULL, pinned};
    for (int i = 0; i < 4; i += 1 + (i == WRAPPED)) {
        CHECK(clEnqueueReadBuffer(queue, all[i], CL_TRUE, 0, SIZE, host[PLAIN], NOW, NULL));
        ASSERT(!memcmp(host[PLAIN], model[i], SIZE));
        RELEASE(all[i]);
    }
    free(storage);
    free(host[PLAIN]);
}

int main(int argc, char **argv)
{
    (void)argc;
    begin();
    cl_mem other = new_large();
    cl_int *block = calloc(1, LARGE), *view;
    cl_event event;

    SCENE("shuffle") {
        for (unsigned seed = 1; seed <= 8; seed++)
            shuffle(seed);
    }
    SCENE("relay-behind-gate") {
        cl_event gate = new_gate();
        READ(sevens, LARGE / 2, block, AFTER(gate), NULL);
        WRITE(other, LARGE, block, NOW, NULL);
        open_gate(gate);
        expect_in(other, 0, LARGE / 2, 7);
        expect_in(other, LARGE / 2, LARGE / 2, 0);
    }
    SCENE("gaps") {
        size_t origin[3] = {0}, host_origin[3] = {0, 1, 0}, region[3] = {16384, 3, 1}, pitch = 2 * 16384;
        CHECK(clEnqueueReadBufferRect(queue, sevens, CL_FALSE, origin, host_origin, region, 0, 0, pitch, 0, block, NOW, NULL));
        set_all(block + 3 * 4096, 16384, 5);
        FINISH();
        ASSERT(all_are(block, pitch, 0) && all_are(block + 2 * 4096, 16384, 7) && all_are(block + 3 * 4096, 16384, 5));
        ASSERT(all_are(block + 6 * 4096, 16384, 7));
    }
    SCENE("callback-and-query") {
        READ(sevens, LARGE, block, NOW, &event);
        CHECK(clSetEventCallback(event, CL_COMPLETE, check_sevens, block) || clFlush(queue));
        await_flag(&called);
        CHECK(clReleaseEvent(event));
        set_all(block, LARGE, 0);
        READ(sevens, LARGE, block, NOW, &event);
        CHECK(clFlush(queue));
        while (status_of(event) != CL_COMPLETE)
            usleep(100);
        ASSERT(all_are(block, LARGE, 7));
        CHECK(clReleaseEvent(event));
    }
    SCENE("destructor-is-the-wait") {
        CHECK(FILL(queue, other, 0, LARGE, NOW, NULL) || clSetMemObjectDestructorCallback(other, raise_flag, &called));
        READ(other, LARGE, block, NOW, NULL);
        RELEASE(other);
        CHECK(clFlush(queue));
        await_flag(&called);
        ASSERT(all_are(block, LARGE, 7));
        other = new_large();
    }
    SCENE("refused-and-cancelled") {
        cl_event never = new_gate();
        cl_command_queue own = new_queue(ctx);
        ASSERT(clEnqueueReadBuffer(queue, sevens, CL_FALSE, 4, LARGE, block, NOW, NULL) == CL_INVALID_VALUE);
        ASSERT(clEnqueueReadBuffer(queue, sevens, CL_FALSE, 0, SIZE_MAX, block, NOW, NULL) == CL_INVALID_VALUE);
        ASSERT(clEnqueueReadBuffer(queue, sevens, CL_FALSE, 0, 4, NULL, NOW, NULL) == CL_INVALID_VALUE);
        ASSERT(all_are(block, LARGE, 0));
        CHECK(clEnqueueReadBuffer(own, sevens, CL_FALSE, 0, LARGE, block, AFTER(never), NULL));
        CHECK(clSetUserEventStatus(never, -1));
        clFinish(own);
        ASSERT(all_are(block, LARGE, 0));
        CHECK(clReleaseEvent(never) || clReleaseCommandQueue(own));
    }
    SCENE("read-only-source") {
        cl_int *constants = new_pages(LARGE);
        CHECK(mprotect(constants, LARGE, PROT_READ));
        WRITE(other, LARGE, constants, NOW, NULL);
        expect_in(other, 0, LARGE, 0);
        FILE *zeros = fopen("/dev/zero", "r");
        ASSERT(read(fileno(zeros), constants + INTS / 2, 1) < 0);
        fclose(zeros);
    }
    SCENE("system-call-beside-target") {
        int ends[2];
        READ(sevens, LARGE - 128, block + 16, NOW, NULL);
        CHECK(pipe(ends));
        ASSERT(write(ends[1], block, 64) == 64 && read(ends[0], block + INTS - 16, 64) == 64);
    }
    SCENE("written-while-unmap-is-held-back") {
        cl_event gate = new_gate();
        view = MAP(queue, other, CL_MAP_WRITE, 0, LARGE);
        CHECK(clEnqueueUnmapMemObject(queue, other, view, AFTER(gate), NULL));
        set_all(view, LARGE, 3);
        open_gate(gate);
        expect_in(other, 0, LARGE, 3);
    }
    SCENE("storage") {
        void *told;
        cl_mem wrapped = WRAP(block, LARGE), back = SUB_BUFFER(wrapped, LARGE / 2, LARGE / 2);
        cl_mem front = SUB_BUFFER(wrapped, 0, LARGE / 2);
        CHECK(clGetMemObjectInfo(back, CL_MEM_HOST_PTR, sizeof told, &told, NULL));
        ASSERT(told == block + INTS / 2);
        ASSERT((view = MAP(queue, back, CL_MAP_WRITE, 0, LARGE / 2)) == told);
        set_all(view, LARGE / 2, 3);
        CHECK(FILL(queue, front, 0, LARGE / 2, NOW, NULL));
        FINISH();
        UNMAP(back, view);
        expect_in(front, 0, LARGE / 2, 7);
        expect_in(back, 0, LARGE / 2, 3);
        RELEASE(front);
        RELEASE(back);
        RELEASE(wrapped);
        set_all(block, LARGE, 0);
    }
    SCENE("storage-passed-on-by-a-write") {
        cl_mem wrapped = WRAP(block, LARGE);
        set_all(block, LARGE, 4);
        WRITE(wrapped, LARGE, block, NOW, NULL);
        expect_in(wrapped, 0, LARGE, 4);
        CHECK(FILL(queue, wrapped, 0, LARGE, NOW, NULL));
        READ(wrapped, LARGE, block, NOW, NULL);
        FINISH();
        ASSERT(all_are(block, LARGE, 7));
        RELEASE(wrapped);
    }
    SCENE("image") {
        need_images();
        size_t origin[3] = {0}, inner[3] = {8, 8, 0}, whole[3] = {256, 256, 1}, part[3] = {4, 4, 1}, pitch;
        cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 256, .image_height = 256};
        cl_mem image = made(clCreateImage(ctx, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8}, &description, NULL, &err));
        CHECK(clEnqueueWriteImage(queue, image, CL_FALSE, origin, whole, 0, 0, block, NOW, NULL));
        view = made(clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_WRITE, inner, part, &pitch, NULL, NOW, NULL, &err));
        view[3 * pitch / 4 + 3] = 9;
        UNMAP(image, view);
        CHECK(clEnqueueReadImage(queue, image, CL_FALSE, origin, whole, 0, 0, block, NOW, NULL));
        FINISH();
        ASSERT(block[11 * 256 + 11]-- == 9 && block[11 * 256 + 11] == 8 && all_are(block, 11 * 1024, 0));
        RELEASE(image);
    }
    SCENE("svm") {
        need_svm();
        cl_int *values = new_svm();
        cl_kernel bump = new_kernel("bump");
        CHECK(clEnqueueSVMMemcpy(queue, CL_FALSE, values, block, BYTES, NOW, NULL));
        CHECK(clSetKernelArgSVMPointer(bump, 0, values) || LAUNCH(queue, bump, NOW, NULL));
        CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, values, BYTES, NOW, NULL));
        ASSERT(all_are(values, BYTES, 1));
        set_all(values, BYTES, 2);
        CHECK(clEnqueueSVMUnmap(queue, values, NOW, NULL));
        CHECK(clEnqueueSVMMemcpy(queue, CL_FALSE, block, values, BYTES, NOW, NULL));
        FINISH();
        ASSERT(all_are(block, BYTES, 2));
        CHECK(clReleaseKernel(bump));
        clSVMFree(ctx, values);
    }
    SCENE("halves-of-a-storage") {
        cl_command_queue second = new_queue(ctx);
        set_all(block, LARGE, 0);
        cl_mem whole = WRAP(block, LARGE), front = SUB_BUFFER(whole, 0, LARGE / 2), back = SUB_BUFFER(whole, LARGE / 2, LARGE / 2);
        CHECK(FILL(second, back, 0, LARGE / 2, NOW, NULL));
        CHECK(FILL(queue, front, 0, LARGE / 2, NOW, NULL));
        FINISH();
        set_all(block, LARGE / 2, 0);
        CHECK(clEnqueueWriteBuffer(queue, front, CL_TRUE, 0, LARGE / 2, block, NOW, NULL));
        expect_in(front, 0, LARGE / 2, 0);
        close_queue(second);
        RELEASE(front);
        RELEASE(back);
        RELEASE(whole);
    }
    SCENE("map-of-a-storage-that-nobody-waits-for") {
        set_all(block, LARGE, 3);
        cl_mem wrapped = WRAP(block, LARGE);
        UNMAP(wrapped, made(clEnqueueMapBuffer(queue, wrapped, CL_FALSE, CL_MAP_READ, 0, LARGE, NOW, NULL, &err)));
        expect_in(wrapped, 0, LARGE, 3);
        RELEASE(wrapped);
        ASSERT(all_are(block, LARGE, 3));
    }
    SCENE("stack-array-under-a-deep-stack") {
        read_into_frame();
        read_into_frame();
    }
    SCENE("native-kernel") {
        need(device_number(CL_DEVICE_EXECUTION_CAPABILITIES) & CL_EXEC_NATIVE_KERNEL, "native kernels");
        READ(sevens, LARGE, block, NOW, NULL);
        CHECK(clEnqueueNativeKernel(queue, double_all, &block, sizeof block, 0, NULL, NULL, NOW, NULL));
        WRITE(other, LARGE, block, NOW, NULL);
        expect_in(other, 0, LARGE, 14);
    }
    SCENE("threads") {
        pthread_t threads[8];
        for (int i = 0; i < 8; i++)
            CHECK(pthread_create(&threads[i], NULL, read_often, NULL));
        for (int i = 0; i < 8; i++)
            CHECK(pthread_join(threads[i], NULL));
    }

    FINISH();
    RELEASE(other);
    free(block);
    return end();
}
