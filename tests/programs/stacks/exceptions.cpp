// Leaks buffers while an exception unwinds, after it, and from thread-local and static destructors.
#include "stacks/witness.h"
#include <thread>

struct Leaker {
    ~Leaker() { leak(); KEEP_FRAME(); }
};

static Leaker at_exit;

static FRAME void thrower(int levels)
{
    Leaker unwound;
    if (levels == 0)
        throw levels;
    thrower(levels - 1);
}

int main()
{
    start();
    for (int i = 0; i < 6; i++) {
        try {
            thrower(i % 3);
        } catch (int) {
            leak();
        }
    }
    std::thread([] { thread_local Leaker at_thread_exit; leak(); }).join();
}
