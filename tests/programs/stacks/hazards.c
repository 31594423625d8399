/* Leaks buffers from awkward stacks. The argument names the kind. */
#define _GNU_SOURCE
#include "stacks/witness.h"
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <ucontext.h>

enum { SMALL_STACK = 64 * 1024, PAGE = 4096 };

static FRAME void left(void) { leak(); KEEP_FRAME(); }
static FRAME void right(void) { leak(); KEEP_FRAME(); }

static FRAME void branch(unsigned path, int levels)
{
    if (levels == 0) {
        leak();
    } else if (path & 1) {
        branch(path >> 1, levels - 1);
        __asm__ volatile("nop");
    } else {
        branch(path >> 1, levels - 1);
    }
    KEEP_FRAME();
}

static void shared_starts(void)
{
    for (unsigned path = 0; path < 3 * 64; path++)
        branch(path * 37, 6);
}

/* The two sizes add up to the same, so leak() has one stack pointer, and old return addresses survive. */
static FRAME void inner(size_t size) { __asm__ volatile("" ::"r"(alloca(size))); leak(); KEEP_FRAME(); }
static FRAME void outer_a(size_t size) { __asm__ volatile("" ::"r"(alloca(size))); inner(2048 - size); KEEP_FRAME(); }
static FRAME void outer_b(size_t size) { __asm__ volatile("" ::"r"(alloca(size))); inner(2048 - size); KEEP_FRAME(); }

static FRAME void realigned(size_t size)
{
    _Alignas(128) char wide[128];
    __asm__ volatile("" ::"r"(wide), "r"(alloca(size)));
    inner(1024 - size);
    KEEP_FRAME();
}

static void allocas(void)
{
    void (*volatile outer[])(size_t) = {outer_a, outer_b, realigned};
    for (int i = 0; i < 120; i++)
        outer[i % 3](64 + i % 4 * 256);
}

static jmp_buf landing;
static FRAME void jump_out(int levels)
{
    if (levels > 0)
        jump_out(levels - 1);
    leak();
    if (levels == 0)
        longjmp(landing, 1);
}

static void long_jumps(void)
{
    for (volatile int i = 0; i < 8; i++) {
        if (!setjmp(landing))
            jump_out(i % 3);
        (i & 1 ? left : right)();
    }
}

/* With a page on each side that cannot be read. */
static char *fenced_stack(void)
{
    char *pages = mmap(NULL, SMALL_STACK + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT(pages != MAP_FAILED && !mprotect(pages + PAGE, SMALL_STACK, PROT_READ | PROT_WRITE));
    return pages + PAGE;
}

static ucontext_t scheduler, fibre;
static void fibre_body(void)
{
    left();
    swapcontext(&fibre, &scheduler);
    right();
    KEEP_FRAME();
}

static void fibres(void)
{
    for (int i = 0; i < 4; i++) {
        getcontext(&fibre);
        fibre.uc_stack = (stack_t){.ss_sp = fenced_stack(), .ss_size = SMALL_STACK};
        fibre.uc_link = &scheduler;
        makecontext(&fibre, fibre_body, 0);
        for (int turn = 0; turn < 2; turn++) {
            swapcontext(&scheduler, &fibre);
            leak();
        }
        munmap(fibre.uc_stack.ss_sp, SMALL_STACK);
    }
}

static void on_signal(int number) { (void)number; left(); KEEP_FRAME(); }
static void signals(void)
{
    stack_t stack = {.ss_sp = fenced_stack(), .ss_size = SMALL_STACK}, before;
    ASSERT(!sigaltstack(&stack, &before));
    for (int i = 0; i < 4; i++) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = i & 1 ? SA_ONSTACK : 0}, NULL);
        raise(SIGUSR1);
    }
    sigaltstack(&before, NULL);
}

/* The second round of this destructor comes after the layer has freed the thread's state. */
static pthread_key_t key;
static void at_thread_exit(void *round)
{
    right();
    if (round == (void *)1)
        pthread_setspecific(key, (void *)2);
}

static void *worker(void *unused)
{
    pthread_setspecific(key, (void *)1);
    left();
    return unused;
}

static void small_threads(void)
{
    pthread_attr_t small;
    pthread_t threads[8];
    ASSERT(!pthread_key_create(&key, at_thread_exit));
    ASSERT(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, MAX(SMALL_STACK, PTHREAD_STACK_MIN)));
    for (int i = 0; i < 8; i++)
        ASSERT(!pthread_create(&threads[i], &small, worker, NULL));
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
}

#ifdef __x86_64__
static void generated_code(void)
{
    /* push %rax; call *%rdi; pop %rax; ret */
    static const unsigned char code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT(!mprotect(memcpy(page, code, sizeof code), PAGE, PROT_READ | PROT_EXEC));
    for (int i = 0; i < 4; i++)
        ((void (*)(void (*)(void)))page)(i & 1 ? left : right);
}

/* Its table says that the caller's frame is at rbp, which points to a page that cannot be read. */
void with_wrong_table(void (*callee)(void), char *unreadable);
__asm__(".text\n.type with_wrong_table, @function\nwith_wrong_table:\n.cfi_startproc\n"
        "push %rbp\nmov %rsi, %rbp\n.cfi_def_cfa %rbp, 16\ncall *%rdi\npop %rbp\nret\n"
        ".cfi_endproc\n.size with_wrong_table, . - with_wrong_table");

static FRAME void leak_unwitnessed(void) { ASSERT(clCreateBuffer(ctx, CL_MEM_READ_WRITE, 4, NULL, NULL)); }
static void wrong_table(void)
{
    for (int i = 0; i < 2; i++)
        with_wrong_table(leak_unwitnessed, fenced_stack() - PAGE);
}
#endif

int main(int argc, char **argv)
{
    static const struct { const char *name; void (*run)(void); } kinds[] = {
        {"shared-starts", shared_starts}, {"alloca", allocas}, {"longjmp", long_jumps},
        {"fibres", fibres}, {"signals", signals}, {"small-threads", small_threads},
#ifdef __x86_64__
        {"generated-code", generated_code}, {"wrong-table", wrong_table},
#endif
    };
    start();
    for (size_t i = 0; argc > 1 && i < sizeof kinds / sizeof *kinds; i++)
        if (!strcmp(argv[1], kinds[i].name))
            kinds[i].run();
    return clReleaseContext(ctx);
}
