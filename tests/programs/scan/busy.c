/* Ends while other threads allocate, map and unmap. Each buffer's size is its line number. */
#include "case.h"
#include <pthread.h>
#include <sys/mman.h>

enum { THREADS = 2, SLOTS = 64 };
static void *volatile slots[THREADS][SLOTS];
static volatile cl_mem *volatile kept;
static atomic_int rounds;

static void *churn(void *own_slots)
{
    void *volatile *own = own_slots;
    for (unsigned seed = 1;; rounds++) {
        int slot = 1 + rand_r(&seed) % (SLOTS - 1);
        free(own[slot]);
        own[slot] = calloc(1, (size_t)16 << rand_r(&seed) % 15);
        own[0] = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(own[0], 1 << 16);
    }
    return NULL;
}

int main(void)
{
    setup();
    kept = calloc(8, sizeof *kept);
    kept[5] = clCreateBuffer(ctx, 0, __LINE__, NULL, NULL); // kept
    for (int round = 0; round < 20; round++)
        clCreateBuffer(ctx, 0, __LINE__, NULL, NULL); // lost
    for (int thread = 0; thread < THREADS; thread++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, churn, (void *)slots[thread]));
    while (rounds < 5000)
        usleep(1000);
    return 0;
}
