/* The host touches what it has lent. It runs under --guard-host, and gets to its end. */
#include "scenes.h"
#include <setjmp.h>

#define PEEK(values, nth) (((volatile cl_int *)(values))[nth])
#define MIDDLE (LARGE / sizeof(cl_int) / 2)
#define MAP_LATER(m, flags, size) made(clEnqueueMapBuffer(queue, m, CL_FALSE, flags, 0, size, NOW, NULL, &err))

static sigjmp_buf recovery;
static struct sigaction replaced;
static volatile int own_faults;

static void recover(int signal)
{
    own_faults += signal == SIGSEGV;
    siglongjmp(recovery, 1);
}

static void pass_on(int signal, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    own_faults += 10;
    replaced.sa_handler(signal);
}

static void fault_on_own_page(void)
{
    cl_int *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!sigsetjmp(recovery, 1))
        PEEK(page, 0) = 1;
}

static void *peek_on_thread(void *values)
{
    static char small[16 << 10];
    CHECK(sigaltstack(&(stack_t){.ss_sp = small, .ss_size = sizeof small}, NULL));
    PEEK(values, MIDDLE); // at: thread
    return NULL;
}

int main(int argc, char **argv)
{
    (void)argc;
    begin();
    cl_int *block = calloc(1, LARGE), *small = calloc(1, 64), *view;

    SCENE("target") {
        READ(sevens, LARGE, block, NOW, NULL);
        ASSERT(PEEK(block, MIDDLE) != 7); // at: target
        FINISH();
        ASSERT(all_are(block, LARGE, 7));
    }
    SCENE("target-copied") {
        READ(sevens, LARGE, block, NOW, NULL);
        volatile size_t size = 64;
        memcpy(small, block + MIDDLE, size); // at: copied
    }
    SCENE("target-on-thread") {
        pthread_t thread;
        READ(sevens, LARGE, block, NOW, NULL);
        CHECK(pthread_create(&thread, NULL, peek_on_thread, block) || pthread_join(thread, NULL));
    }
    SCENE("target-given-to-driver") {
        READ(sevens, LARGE, block, NOW, NULL);
        RELEASE(made(clCreateBuffer(ctx, CL_MEM_COPY_HOST_PTR, LARGE, block, &err))); // at: given
    }
    SCENE("small-target-read") {
        cl_int local = 0;
        READ(sevens, 32, small, NOW, NULL);
        READ(sevens, sizeof local, &local, NOW, NULL);
        usleep(20000);
        PEEK(small, 8) = 1;
        printf("%x\n", PEEK(small, 7)); // at: small
        printf("%x\n", PEEK(&local, 0));
        FINISH();
        ASSERT(all_are(small, 32, 7) && local == 7 && small[8] == 1);
    }
    SCENE("small-mapping-read") {
        set_all(small, 32, 7);
        cl_mem wrapped = WRAP(small, 32);
        cl_int *view = made(clEnqueueMapBuffer(queue, wrapped, CL_FALSE, CL_MAP_READ, 0, 32, NOW, NULL, &err));
        printf("%x\n", PEEK(view, 0));
        FINISH();
        ASSERT(all_are(view, 32, 7));
        UNMAP(wrapped, view);
        FINISH();
        RELEASE(wrapped);
    }
    SCENE("small-target-written") {
        READ(sevens, 64, small, NOW, NULL); // at: small-written
        PEEK(small, 3) = 1;
    }
    SCENE("source") {
        WRITE(sevens, LARGE, block, NOW, NULL);
        PEEK(block, MIDDLE);
        PEEK(block, MIDDLE) = 1; // at: source
    }
    SCENE("small-source") {
        WRITE(sevens, 64, small, NOW, NULL); // at: small-source
        PEEK(small, 3) = 1;
    }
    SCENE("before-map") {
        view = MAP_LATER(sevens, CL_MAP_READ, 64);
        PEEK(view, 0); // at: before-map
        FINISH();
        ASSERT(all_are(view, 64, 7));
        UNMAP(sevens, view);
    }
    SCENE("after-unmap") {
        UNMAP(sevens, view = MAP(queue, sevens, CL_MAP_WRITE, 0, 64));
        PEEK(view, 15) = 1; // at: after-unmap
    }
    SCENE("read-only-mapping") {
        view = MAP(queue, sevens, CL_MAP_READ, 0, 64);
        ASSERT(PEEK(view, 0) == 7);
        PEEK(view, 0) = 1; // at: read-only
        UNMAP(sevens, view);
    }
    SCENE("svm") {
        cl_int *first = new_svm(), *second = new_svm();
        PEEK(first, 0); // at: svm-unmapped
        CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, second, BYTES, NOW, NULL));
        PEEK(second, 1);
        PEEK(second, 1) = 1; // at: svm-read-only
        CHECK(clEnqueueSVMUnmap(queue, second, NOW, NULL));
        CHECK(FREE_SVM(queue, second, NOW, NULL));
        FINISH();
        clSVMFree(ctx, first);
    }
    SCENE("storage") {
        cl_mem wrapped = WRAP(block, LARGE);
        PEEK(block, MIDDLE);
        PEEK(block, MIDDLE) = 5; // at: storage
        CHECK(clEnqueueReadBuffer(queue, wrapped, CL_TRUE, LARGE / 2, 4, small, NOW, NULL));
        ASSERT(small[0] == 5);
        PEEK(block, MIDDLE) = 6; // at: storage-not-used-again
        RELEASE(wrapped);
    }
    SCENE("storage-refilled-for-the-next-buffer") {
        cl_mem earlier = WRAP(block, LARGE);
        PEEK(block, MIDDLE) = 5; // at: refilled
        cl_mem later = WRAP(block, LARGE);
        RELEASE(earlier);
        verify(later, 1, 0);
        RELEASE(later);
    }
    SCENE("storage-in-use") {
        cl_event gate = new_gate();
        cl_mem wrapped = WRAP(block, LARGE);
        CHECK(clEnqueueCopyBuffer(queue, wrapped, sevens, 0, 0, LARGE, AFTER(gate), NULL));
        PEEK(block, MIDDLE) = 5; // at: in-use
        open_gate(gate);
        FINISH();
        RELEASE(wrapped);
    }
    SCENE("small-storage") {
        cl_mem wrapped = WRAP(small, 64); // at: small-storage
        PEEK(small, 0) = 5;
        verify(wrapped, 1, 5);
        RELEASE(wrapped);
    }
    SCENE("freed") {
        READ(sevens, LARGE, block, NOW, NULL);
        free(block); // at: freed
        block = NULL;
    }
    SCENE("handlers") {
        struct sigaction now;
        signal(SIGSEGV, recover);
        READ(sevens, LARGE, block, NOW, NULL);
        fault_on_own_page();
        CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &replaced));
        CHECK(sigaction(SIGSEGV, NULL, &now));
        ASSERT(replaced.sa_handler == recover && now.sa_sigaction == pass_on);
        PEEK(block, MIDDLE); // at: handlers
        fault_on_own_page();
        ASSERT(own_faults == 12);
    }
    SCENE("crash") {
        READ(sevens, LARGE, block, NOW, NULL);
        signal(SIGSEGV, SIG_DFL);
        fault_on_own_page();
    }

    FINISH();
    free(block);
    free(small);
    return end();
}
