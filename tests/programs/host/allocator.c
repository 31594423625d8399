/* Replaces malloc with one that never reuses memory. It has malloc_usable_size unless NO_SIZES is defined. */
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

void *aligned_alloc(size_t alignment, size_t size)
{
    static char heap[1ul << 30];
    static atomic_size_t used;
    alignment = alignment < 16 ? 16 : alignment;
    size_t room = size + 16 + alignment, start = atomic_fetch_add(&used, room);
    if (start + room > sizeof heap)
        return NULL;
    size_t *block = (size_t *)(((uintptr_t)heap + start + 16 + alignment - 1) & -alignment);
    block[-1] = size;
    return block;
}

void *malloc(size_t size) { return aligned_alloc(16, size); }
void *calloc(size_t count, size_t size) { return aligned_alloc(16, count * size); }
void *memalign(size_t alignment, size_t size) { return aligned_alloc(alignment, size); }
int posix_memalign(void **block, size_t alignment, size_t size) { return !(*block = aligned_alloc(alignment, size)); }
void free(void *block) { (void)block; }

void *realloc(void *block, size_t size)
{
    void *moved = aligned_alloc(16, size);
    size_t before = block ? ((size_t *)block)[-1] : 0;
    return block && moved ? memcpy(moved, block, before < size ? before : size) : moved;
}

#ifndef NO_SIZES
size_t malloc_usable_size(void *block) { return block ? ((size_t *)block)[-1] : 0; }
#endif
