/* A large source is given back to the system before the wait. The check must not fault on it. The test driver
 * has read it by then, where a real one might crash. */
#include "steps.h"
#include <sys/mman.h>

#define SIZE (1 << 20)

int main(void)
{
    setup();
    need_test_driver();
    cl_mem data = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, SIZE, NULL, &err));
    char *source = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT(source != MAP_FAILED);
    memset(source, 1, SIZE);
    CHECK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, SIZE, source, NOW, NULL)); // expect: host-memory-changed
    if (IS_FIXED)
        CHECK(clFinish(queue));
    CHECK(munmap(source, SIZE));
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(data));
    return teardown();
}
