/* Passes objects between the loader that it is linked to and the one in its argument. */
#include "hazard.h"

#define FROM(loader, name) __typeof__(name) *name = dlsym(loader, #name)

static cl_mem through(void *loader, cl_mem from_first)
{
    FROM(loader, clGetPlatformIDs);
    FROM(loader, clCreateBuffer);
    FROM(loader, clReleaseMemObject);
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clReleaseMemObject(from_first));
    PLANT_BUGS(ctx);
    return clCreateBuffer(ctx, CL_MEM_READ_WRITE, 64, NULL, NULL);
}

int main(int argc, char **argv)
{
    setup();
    void *second = dlopen(argv[argc - 1], RTLD_NOW | RTLD_DEEPBIND);
    ASSERT(second && dlsym(second, "clCreateBuffer") != dlsym(RTLD_DEFAULT, "clCreateBuffer"));
    cl_mem from_second = through(second, small_buffer(ctx));
    CHECK(dlclose(second));
    CHECK(clReleaseMemObject(from_second));
    PLANT_BUGS(ctx);
    return teardown();
}
