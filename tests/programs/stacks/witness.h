/* Leaks a buffer, and prints what the system's unwinder sees at that moment. */
#include "stacks/start.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

/* The frames above this one, as FILE+ADDRESS, up to the first that is in no file. */
static FRAME void leak(void)
{
    void *addresses[48];
    int count = backtrace(addresses, 48), first = 0;
    while (first < count && addresses[first] != __builtin_return_address(0))
        first++; /* AddressSanitizer adds a frame of its own. */
    flockfile(stdout);
    for (int i = first; i < count; i++) {
        Dl_info info;
        struct link_map *file;
        if (!dladdr1(addresses[i], &info, (void **)&file, RTLD_DL_LINKMAP)) {
#ifdef __aarch64__
            if (*(unsigned *)addresses[i] == 0xd2801168) /* qemu's return from a signal handler */
                continue;
#endif
            break;
        }
        printf("%s+%lu ", basename(info.dli_fname), (unsigned long)addresses[i] - file->l_addr);
    }
    printf("\n");
    fflush(stdout);
    funlockfile(stdout);
    ASSERT(clCreateBuffer(ctx, CL_MEM_READ_WRITE, 4, NULL, NULL));
}
