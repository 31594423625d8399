// Releases buffer#1 from a static destructor, and the others from thread-local destructors that run after
// those of anything that a call has made.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <cstdlib>
#include <thread>

static struct Context {
    cl_context handle = nullptr;
    ~Context() { clReleaseContext(handle); }
} context;

struct Buffer {
    cl_mem handle = nullptr;
    void create() { handle = clCreateBuffer(context.handle, CL_MEM_READ_WRITE, 64, nullptr, nullptr); }
    ~Buffer() { clReleaseMemObject(handle); }
};

static Buffer global;
static thread_local Buffer local;

int main()
{
    cl_platform_id platform;
    cl_device_id device;
    local.handle = nullptr;
    if (clGetPlatformIDs(1, &platform, nullptr) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr))
        std::abort();
    context.handle = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    global.create();
    local.create();
    std::thread([] { local.create(); }).join();
}
