// One leak under functions of every sort. Each comment marks a line that the stack must show.
#include "stacks/start.h"

#define INLINE inline __attribute__((always_inline))

namespace app {
template <class T> struct Pool {
    static INLINE void grow(T size) { ASSERT(clCreateBuffer(ctx, 0, size, NULL, NULL)); } // at: grow
};

static INLINE void reserve(int size) { Pool<int>::grow(size); } // at: reserve

namespace {
struct Stage {
    int size;
    FRAME void prepare() const { reserve(size); KEEP_FRAME(); } // at: prepare
};
}

FRAME int run(const char *, int size) { Stage{size}.prepare(); KEEP_FRAME(); return 0; } // at: run
}

int main(int argc, char **argv)
{
    start();
    app::run(argv[0], argc); // at: main
    return clReleaseContext(ctx);
}
