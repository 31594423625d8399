// The ways in which C++ frees memory, each under a pending read.
#include <atomic>
using std::atomic_int;
#include "case.h"
#include <vector>

struct alignas(256) Tile {
    cl_int values[64];
};

int main()
{
    setup();
    cl_mem data = new_buffer(ctx);
    cl_event gate = new_gate();
    auto lend = [&](void *to) { CHECK(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, 64, to, 1, &gate, nullptr)); };

    auto *array = new cl_int[COUNT];
    lend(array + 100);
    delete[] array; // at: array
    auto *tile = new Tile;
    lend(tile);
    delete tile; // at: aligned
    std::vector<cl_int> grown(COUNT);
    lend(grown.data());
    grown.resize(9 * COUNT); // at: vector

    open_gate(gate);
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
