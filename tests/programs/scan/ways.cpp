// Ways to keep or lose a handle. Each leaks one buffer, whose size is its line number, unless it says otherwise.
#include <atomic>
using std::atomic_int;
#include "case.h"
#include <map>
#include <memory>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <thread>
#include <vector>

#define BUFFER() clCreateBuffer(ctx, CL_MEM_READ_WRITE, __LINE__, NULL, NULL)
#define WAY(name) __attribute__((noinline)) static void name()

struct Node {
    Node *volatile next;
    char padding[24];
    volatile cl_mem buffer;
};

namespace app {
volatile cl_mem plain, overwritten;
Node *volatile list, *volatile dangling;
std::map<int, std::vector<cl_mem>> pool;
volatile cl_mem *volatile middle, *volatile large, *volatile mapped, *volatile unmapped;
thread_local volatile cl_mem per_thread;
}

WAY(in_globals)
{
    app::plain = BUFFER(); // kept in app::plain
    app::per_thread = BUFFER(); // kept
    static volatile cl_mem singleton;
    singleton = BUFFER(); // kept
    (void)singleton;
    // Its destructor runs before the verdict, and releases nothing.
    app::pool[3].push_back(BUFFER()); // kept in app::pool
}

WAY(in_the_heap)
{
    app::list = new Node{new Node{nullptr, {}, BUFFER()}, {}, nullptr}; // kept in app::list
    app::middle = new cl_mem[100]() + 50;
    app::middle[-20] = BUFFER(); // kept in app::middle
    app::large = new cl_mem[1 << 20]();
    app::large[900000] = BUFFER(); // kept in app::large
}

WAY(where_blocks_have_no_bounds)
{
    app::mapped = (cl_mem *)mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    app::mapped[1000] = BUFFER(); // unknown
}

WAY(lost)
{
    for (int round = 0; round < 2; round++)
        app::overwritten = BUFFER(); // lost
    Node *volatile ring = new Node{nullptr, {}, BUFFER()}; // lost
    ring->next = ring;
    app::dangling = new Node{nullptr, {}, BUFFER()}; // lost
    app::unmapped = (cl_mem *)mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    app::unmapped[0] = BUFFER(); // lost
    mprotect((void *)app::unmapped, 4096, PROT_NONE);
}

// Only the driver and the layer still know these.
WAY(lost_beside_kept_objects)
{
    cl_mem parent = BUFFER(); // lost
    cl_buffer_region region = {0, 1};
    static volatile cl_mem part;
    part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    static volatile cl_kernel kernel;
    kernel = new_kernel("bump");
    cl_mem argument = BUFFER(); // lost
    set_buffer(kernel, 0, argument);
    ASSERT(part);
}

WAY(on_other_threads)
{
    static sem_t ready;
    sem_init(&ready, 0, 0);
    std::thread([] { app::per_thread = BUFFER(); }).join(); // lost
    std::thread([] {
        app::per_thread = BUFFER(); // kept
        sem_post(&ready);
        pause();
    }).detach();
    sem_wait(&ready);
}

int main(int argc, char **)
{
    setup();
    in_globals();
    in_the_heap();
    where_blocks_have_no_bounds();
    on_other_threads();
    lost_beside_kept_objects();
    lost();
    volatile cl_mem local = argc > 1 ? BUFFER() : nullptr; // kept on exit
    // Last, as the block's next owner would inherit the handle.
    delete app::dangling;
    if (local)
        exit(0);
}
