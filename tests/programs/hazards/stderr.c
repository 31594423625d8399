/* Does things to descriptor 2 before or after its first call. The file "data" must hold only its own word. */
#include "hazard.h"

static int open_data(int flags)
{
    int data = open("data", O_WRONLY | O_CREAT | O_TRUNC | flags, 0600);
    ASSERT(write(data, "mine", 4) == 4);
    return data;
}

static void break_pipe(void)
{
    int ends[2];
    ASSERT(!pipe(ends) && dup2(ends[1], 2) == 2 && !close(ends[0]));
    signal(SIGPIPE, SIG_DFL);
}

static void mask_sigpipe(int how)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    CHECK(sigprocmask(how, &set, NULL));
}

int main(int argc, char **argv)
{
    int saved = dup(2);
    if (MODE("closed-before"))
        close(2);
    else if (MODE("taken-before"))
        ASSERT(!close(2) && open_data(O_CLOEXEC) == 2);
    else if (MODE("stream-closed-before"))
        ASSERT(!fclose(stderr) && open_data(0) == 2);
    else if (MODE("diverted-at-first"))
        dup2(open_data(0), 2);
    else if (MODE("broken-pipe") || MODE("broken-pipe-masked"))
        break_pipe();
    if (MODE("broken-pipe-masked"))
        mask_sigpipe(SIG_BLOCK);

    setup();

    if (MODE("closed-before") || MODE("closed-after")) {
        close(2);
        ASSERT(open_data(0) == 2);
    } else if (MODE("diverted-at-first")) {
        dup2(saved, 2);
    } else if (MODE("closefrom") || MODE("closefrom-2")) {
        int first = MODE("closefrom") ? 3 : 2;
        closefrom(first);
        ASSERT(open_data(0) == first);
        while (dup(first) < 250)
            ;
    } else if (MODE("child-logs")) {
        teardown();
        pid_t child = fork();
        if (child) {
            await_child(child);
            return 0;
        }
        dup2(open("log", O_WRONLY | O_CREAT | O_TRUNC, 0600), 2);
        setup();
    }
    PLANT_BUGS(ctx);
    mask_sigpipe(SIG_UNBLOCK);
    return teardown();
}
