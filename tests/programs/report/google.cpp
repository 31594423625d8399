// Each kind of GoogleTest test leaks from one helper, in a context that they all share.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <gtest/gtest.h>

static cl_context context;

static cl_mem allocate()
{
    return clCreateBuffer(context, CL_MEM_READ_WRITE, 64, nullptr, nullptr);
}

TEST(Plain, IsClean) { EXPECT_EQ(clReleaseMemObject(allocate()), CL_SUCCESS); }

TEST(Plain, Leaks) { EXPECT_TRUE(allocate()); }

namespace {
TEST(snake_suite, leaks_as_well) { EXPECT_TRUE(allocate()); }
} // namespace

class Fixture : public testing::Test {};
TEST_F(Fixture, Leaks) { EXPECT_TRUE(allocate()); }

class Sizes : public testing::TestWithParam<int> {};
TEST_P(Sizes, Leak) { EXPECT_TRUE(allocate()); }
INSTANTIATE_TEST_SUITE_P(Small, Sizes, testing::Values(1, 2, 3));

int main(int argc, char **argv)
{
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, nullptr);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    testing::InitGoogleTest(&argc, argv);
    int status = RUN_ALL_TESTS();
    clReleaseContext(context);
    return status;
}
