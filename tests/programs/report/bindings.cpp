// Faults that are committed inside opencl.hpp and the standard library, on behalf of the lines tagged here.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <memory>

static cl::Buffer global;

int main()
{
    cl::Context context(CL_DEVICE_TYPE_ALL);
    std::make_unique<cl::Buffer>(context, CL_MEM_READ_WRITE, 64).release(); /* @leak */
    {
        cl::Buffer scoped(context, CL_MEM_READ_WRITE, 64);
        clReleaseMemObject(scoped());
    } /* @scope */
    global = cl::Buffer(context, CL_MEM_READ_WRITE, 64); /* @global */
    clReleaseMemObject(global());
    return 0;
}
