/* Forbids itself to write files, before or after its first call. Going past the limit raises SIGXFSZ. */
#include "hazard.h"
#include <sys/resource.h>

static void limit_files(rlim_t bytes)
{
    struct rlimit limit = {bytes, bytes};
    CHECK(setrlimit(RLIMIT_FSIZE, &limit));
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_DFL);
    if (MODE("from-the-start"))
        limit_files(0);
    if (MODE("no-live-file"))
        limit_files(4096);
    setup();
    if (MODE("later"))
        limit_files(0);
    PLANT_BUGS(ctx);
    return teardown();
}
