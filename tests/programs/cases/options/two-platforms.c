/* Each platform has extension functions of its own, which refuse the other's contexts. A deferred free must go
 * to the right one too. */
#include "../extensions.h"

int main(void)
{
    cl_platform_id platforms[2];
    cl_context contexts[2];
    __typeof__(usm) functions[2];
    CHECK(clGetPlatformIDs(2, platforms, NULL));
    for (int i = 0; i < 2; i++) {
        platform = platforms[i];
        CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
        contexts[i] = new_context();
        need_usm();
        functions[i] = usm;
    }
    ASSERT(functions[0].allocate != functions[1].allocate);
    ASSERT(!functions[0].allocate(contexts[1], NULL, BYTES, 0, &err) && err == CL_INVALID_CONTEXT);

    /* There is room for two of these at a time, so the frees must arrive. */
    for (int i = 0; i < 8; i++) {
        void *memory = made(functions[i % 2].allocate(contexts[i % 2], NULL, 400000, 0, &err));
        CHECK(functions[i % 2].free(contexts[i % 2], memory));
    }
    void *memory = made(functions[1].allocate(contexts[1], NULL, BYTES, 0, &err)); // expect: leak
    if (IS_FIXED)
        CHECK(functions[1].free(contexts[1], memory));
    CHECK(clReleaseContext(contexts[0]));
    CHECK(clReleaseContext(contexts[1]));
    return 0;
}
