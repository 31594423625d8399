/* Lent memory is freed in many ways. Commands wait behind a gate, so they run after the free. */
#include "scenes.h"
#include <malloc.h>
#include <ucontext.h>

#define OUT_OF_LINE __attribute__((noinline))

static OUT_OF_LINE void read_into_local(void)
{
    cl_int locals[16 * COUNT];
    READ(sevens, 4, locals, NOW, NULL); // at: local-target
    __asm__ volatile("" : : "r"(locals) : "memory");
}

static OUT_OF_LINE void write_from_local(void)
{
    cl_int value = 1;
    WRITE(sevens, sizeof value, &value, NOW, NULL); // at: local-source
}

static OUT_OF_LINE cl_mem wrap_local(void)
{
    cl_int locals[16 * COUNT];
    return WRAP(locals, BYTES); // at: local-storage
}

static OUT_OF_LINE void read_for_caller(cl_int *to) { READ(sevens, sizeof *to, to, NOW, NULL); }

static OUT_OF_LINE void finish_at_depth(int depth)
{
    if (depth)
        finish_at_depth(depth - 1);
    else
        FINISH();
    __asm__ volatile("");
}

static OUT_OF_LINE void read_and_wait_in_callees(int depth)
{
    cl_int values[depth + 1];
    read_for_caller(values);
    finish_at_depth(depth);
    ASSERT(values[0] == 7);
}

static void finish_in_fibre(void) { FINISH(); }

static OUT_OF_LINE void wait_on_another_stack(char *stack, size_t size)
{
    ucontext_t own, fibre;
    cl_int value;
    read_for_caller(&value);
    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    fibre.uc_link = &own;
    makecontext(&fibre, finish_in_fibre, 0);
    swapcontext(&own, &fibre);
}

static void *free_on_thread(void *block)
{
    free(block); // at: thread
    return NULL;
}

static void *allocate_much(void *unused)
{
    for (int round = 0; round < 20000; round++) {
        char *volatile block = malloc(1 + round % 5000);
        block = realloc(block, 1 + round % 700);
        free(block);
        if (round % 500 == 0) {
            cl_int *lent = malloc(64);
            READ(sevens, 64, lent, NOW, NULL);
            FINISH();
            ASSERT(all_are(lent, 64, 7));
            free(lent);
        }
    }
    return unused;
}

static void *load_and_unload(void *path)
{
    for (int round = 0; round < 100; round++) {
        void *library = dlopen(path, round % 2 ? RTLD_LAZY : RTLD_NOW);
        ASSERT(library);
        ((void (*)(void *))dlsym(library, "dispose"))(malloc(100));
        CHECK(dlclose(library));
    }
    return NULL;
}

static size_t heap_in_use(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

int main(int argc, char **argv)
{
    begin();
    cl_event gate = new_gate();
    cl_int *block = malloc(LARGE);
    cl_mem wrapped = NULL;

    SCENE("free") {
        READ(sevens, 64, block + 999, AFTER(gate), NULL);
        free(block); // at: free
        block = NULL;
    }
    SCENE("pointer-to-free") {
        static void (*volatile dispose)(void *) = free;
        READ(sevens, 64, block, AFTER(gate), NULL);
        dispose(block); // at: pointer
        block = NULL;
    }
    SCENE("realloc") {
        block[COUNT] = 5;
        READ(sevens, 64, block, AFTER(gate), NULL);
        block = realloc(block, 4 * LARGE); // at: realloc
        ASSERT(block[COUNT] == 5);
    }
    SCENE("munmap") {
        char *pages = new_pages(2 * LARGE);
        READ(sevens, LARGE, pages + LARGE / 2, AFTER(gate), NULL);
        CHECK(munmap(pages + LARGE, LARGE)); // at: munmap
        open_gate(gate);
        gate = new_gate();
        FINISH();
        ASSERT(msync(pages + LARGE, 1, MS_ASYNC) != 0);
    }
    SCENE("mapped-again") {
        cl_int *pages = new_pages(LARGE);
        cl_mem idle = WRAP(pages, LARGE);
        CHECK(munmap(pages, LARGE)); // at: mapped-again
        ASSERT(mmap(pages, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == pages);
        RELEASE(idle);
        set_all(pages, LARGE, 1);
    }
    SCENE("thread") {
        pthread_t thread;
        READ(sevens, LARGE, block, AFTER(gate), NULL);
        CHECK(pthread_create(&thread, NULL, free_on_thread, block) || pthread_join(thread, NULL));
        block = NULL;
    }
    SCENE("library") {
        READ(sevens, LARGE, block, AFTER(gate), NULL);
        ((void (*)(void *))dlsym(dlopen(argv[2], RTLD_LAZY), "dispose"))(block);
        block = NULL;
    }
    SCENE("source") {
        memset(block, 1, LARGE);
        WRITE(sevens, LARGE, block, AFTER(gate), NULL); // at: source
        free(block);
        block = NULL;
    }
    SCENE("idle") {
        wrapped = WRAP(block, LARGE);
        free(block); // at: idle
        block = NULL;
    }
    SCENE("released-and-busy") {
        cl_mem parent = WRAP(block, LARGE), part = SUB_BUFFER(parent, 0, BYTES);
        CHECK(FILL(queue, part, 0, BYTES, AFTER(gate), NULL));
        RELEASE(part);
        RELEASE(parent);
        free(block); // at: busy
        block = NULL;
    }
    SCENE("held-until-deleted") {
        char *huge = malloc(64 << 20);
        cl_mem idle = WRAP(huge, 64);
        size_t before = heap_in_use();
        free(huge); // at: held
        puts(heap_in_use() < before - (32 << 20) ? "freed" : "held");
        RELEASE(idle);
        puts(heap_in_use() < before - (32 << 20) ? "freed" : "held");
    }
    SCENE("local-target") read_into_local();
    SCENE("local-source") write_from_local();
    SCENE("local-storage") {
        wrapped = wrap_local();
        CHECK(clEnqueueReadBuffer(queue, wrapped, CL_TRUE, 0, 64, block, NOW, NULL));
    }

    SCENE("kernel-in-place") {
        cl_kernel add = new_kernel("add_from");
        cl_mem in = WRAP(block, BYTES);
        cl_mem out = WRAP(block + COUNT / 2, BYTES); // at: in-place
        set_buffer(add, 0, out);
        set_buffer(add, 1, in);
        CHECK(LAUNCH(queue, add, NOW, NULL) || clReleaseKernel(add));
        RELEASE(in);
        RELEASE(out);
    }

    SCENE("legal-nothing-lent") {}
    SCENE("legal-frames") {
        char stack[1 << 19];
        for (int round = 0; round < 20; round++)
            read_and_wait_in_callees(round % 7 * 3);
        wait_on_another_stack(stack, sizeof stack);
    }
    SCENE("legal-neighbours") {
        char *blocks[9];
        for (int i = 0; i < 9; i++)
            blocks[i] = malloc(24);
        READ(sevens, 24, blocks[4], NOW, NULL);
        for (int i = 0; i < 9; i++)
            free(i == 4 ? NULL : blocks[i]);
        FINISH();
        free(blocks[4]);
    }
    SCENE("legal-unmap-of-read-mapping") {
        for (int round = 0; round < 2; round++) {
            cl_mem result = WRAP(block, LARGE);
            CHECK(FILL(queue, result, 0, LARGE, NOW, NULL));
            UNMAP(result, MAP(queue, result, CL_MAP_READ, 0, LARGE));
            RELEASE(result);
        }
        free(block);
        block = NULL;
    }
    SCENE("legal-cancelled") {
        cl_event never = new_gate();
        cl_command_queue own = new_queue(ctx);
        CHECK(clEnqueueReadBuffer(own, sevens, CL_FALSE, 0, 64, block, AFTER(never), NULL));
        CHECK(clSetUserEventStatus(never, -1));
        free(block);
        block = NULL;
        clFinish(own);
        CHECK(clReleaseEvent(never) || clReleaseCommandQueue(own));
    }
    SCENE("legal-sharing") {
        cl_mem readers[] = {WRAP(block, BYTES), WRAP(block, BYTES)}, beside = WRAP(block + COUNT, BYTES);
        cl_mem unused = WRAP(block + COUNT, BYTES);
        for (int i = 0; i < 2; i++) {
            CHECK(clEnqueueCopyBuffer(queue, readers[i], beside, 0, 0, BYTES, NOW, NULL));
            RELEASE(readers[i]);
        }
        RELEASE(beside);
        RELEASE(unused);
    }
    SCENE("hazards") {
        pthread_t threads[17];
        cl_mem lent = WRAP(block, LARGE);
        for (int i = 0; i < 17; i++)
            CHECK(pthread_create(&threads[i], NULL, i ? allocate_much : load_and_unload, argv[2]));
        for (int round = 0; round < 20; round++) {
            int status = -1;
            pid_t child = fork();
            if (child == 0) {
                memset(block, 0, LARGE);
                free(block);
                _exit(dlsym(RTLD_DEFAULT, "no such symbol") != NULL);
            }
            ASSERT(waitpid(child, &status, 0) == child && status == 0);
        }
        for (int i = 0; i < 17; i++)
            CHECK(pthread_join(threads[i], NULL));
        ((void (*)(void *))dlsym(dlopen(argv[2], RTLD_LAZY), "dispose"))(block);
        block = NULL;
        RELEASE(lent);
    }

    open_gate(gate);
    FINISH();
    if (wrapped)
        RELEASE(wrapped);
    free(block);
    return end();
}
