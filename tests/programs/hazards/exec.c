/* Replaces itself. The new image prints the descriptors and signal settings that it inherited. */
#include "hazard.h"

static void print_inheritance(void)
{
    sigset_t blocked;
    struct sigaction action;
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        if (fcntl(descriptor, F_GETFD) != -1)
            printf("descriptor %d\n", descriptor);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked));
    for (int signal = 1; signal < 32; signal++) {
        CHECK(sigaction(signal, NULL, &action));
        printf("signal %d: %d %d\n", signal, sigismember(&blocked, signal), action.sa_handler == SIG_IGN);
    }
}

int main(int argc, char **argv)
{
    if (MODE("again")) {
        print_inheritance();
        setup();
        PLANT_BUGS(ctx);
        return teardown();
    }
    setup();
    if (!MODE("owning"))
        teardown();
    execl(argv[0], argv[0], "again", NULL);
    return 1;
}
