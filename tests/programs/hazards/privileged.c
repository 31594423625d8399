/* Leaks a buffer in the state in which the C library starts a set-id program. Only root could make a real one. */
#include "hazard.h"
#include <stdint.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    if (MODE("set-id")) {
        int *secure = dlsym(RTLD_DEFAULT, "__libc_enable_secure");
        ASSERT(secure);
        CHECK(mprotect((void *)((uintptr_t)secure & -sysconf(_SC_PAGESIZE)), 1, PROT_READ | PROT_WRITE));
        *secure = 1;
        ASSERT(!secure_getenv("CLSAN_OPTIONS"));
    }
    setup();
    small_buffer(ctx);
    teardown();
    return 0;
}
