/* Initialises the layer in its argument by hand, as loaders of different ages do. */
#include "hazard.h"
#include <sys/mman.h>

enum { FIRST_WINDOWS_SLOT = 75, UNLOAD_COMPILER = 31, UNUSED = 5 };

typedef cl_int Init(cl_uint, void **, cl_uint *, void ***, const void *);

static cl_int first_target(void) { return 101; }
static cl_int second_target(void) { return 102; }

/* The table ends at an unreadable page, so reading a slot too many is a crash. */
static void **init(Init *function, cl_uint slots, cl_int (*target)(void), cl_uint expected_slots)
{
    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void **targets = (void **)(pages + page) - slots, **table = NULL;
    cl_uint count = 0;
    CHECK(mprotect(pages + page, page, PROT_NONE));
    for (cl_uint slot = 0; slot < slots; slot++)
        targets[slot] = slot == UNUSED ? NULL : target;
    CHECK(function(slots, targets, &count, &table, NULL));
    CHECK(munmap(pages, 2 * page));
    ASSERT(count == expected_slots);
    ASSERT(!table[UNUSED] && !table[FIRST_WINDOWS_SLOT]);
    ASSERT(table[count - 1] && table[count - 1] != target);
    return table;
}

static cl_int call(void **table) { return ((cl_int(*)(void))table[UNLOAD_COMPILER])(); }

int main(int argc, char **argv)
{
    void *layer = dlopen(argv[argc - 1], RTLD_NOW), **table;
    ASSERT(layer);
    cl_int (*info)(cl_uint, size_t, void *, size_t *) = dlsym(layer, "clGetLayerInfo");
    Init *plain = dlsym(layer, "clInitLayer"), *with_properties = dlsym(layer, "clInitLayerWithProperties");
    cl_uint number = 0;
    char name[64];
    size_t size = 0;
    ASSERT(!info(0x4240, sizeof number, &number, NULL) && number == 100);
    ASSERT(!info(0x4241, 0, NULL, &size) && !info(0x4241, size, name, NULL) && size == strlen(name) + 1);
    ASSERT(info(0x4241, size - 1, name, NULL) == CL_INVALID_VALUE && info(0, 0, NULL, &size) == CL_INVALID_VALUE);
    ASSERT(plain(150, NULL, &number, &table, NULL) == CL_INVALID_VALUE);

    void **old = init(plain, 149, first_target, 149);
    void **current = init(with_properties, 150, second_target, 150);
    void **future = init(with_properties, 170, first_target, 150);
    ASSERT(call(old) == 101 && call(current) == 102 && call(future) == 101);

    CHECK(((cl_int(*)(void))dlsym(layer, "clDeinitLayer"))());
    CHECK(dlclose(layer));
    ASSERT(call(old) == 101);
    puts(name);
    return 0;
}
