// Each function has a local `mark`, by which a test knows the frame that gdb has selected.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <cstring>
#include <thread>

cl_mem last;

static inline __attribute__((always_inline)) cl_mem create(cl::Context &context)
{
    volatile int mark = 1;
    last = clCreateBuffer(context(), CL_MEM_READ_WRITE, 64, nullptr, nullptr);
    return mark ? last : nullptr;
}

static __attribute__((noinline)) int share(cl_mem buffer)
{
    volatile int mark = 2;
    cl::Buffer shared(buffer, true);
    return mark;
}

static __attribute__((noinline)) int drop(cl_mem buffer)
{
    volatile int mark = 3;
    clReleaseMemObject(buffer);
    return mark;
}

static __attribute__((noinline)) int use(cl_mem buffer)
{
    volatile int mark = 4;
    size_t size;
    clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, nullptr);
    return mark;
}

int main(int argc, char **argv)
{
    volatile int mark = 5;
    cl::Context context(CL_DEVICE_TYPE_ALL);
    for (int round = 0; round < 3; round++) {
        cl_mem buffer = create(context);
        share(buffer);
        drop(buffer);
    }
    std::thread([] {
        for (volatile int round = 0; round < 3; round = round + 1)
            use(last);
    }).join();
    if (argc > 1 && !strcmp(argv[1], "crash now"))
        *(volatile int *)nullptr = 0;
    return mark - 5;
}
