/* Prints its parent's id and its own, then the number of each signal that it gets, until SIGRTMAX.
 * Real-time signals queue, and lower numbers come first, so a duplicate cannot hide. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    sigset_t wanted;
    sigfillset(&wanted);
    sigdelset(&wanted, SIGTSTP);
    sigdelset(&wanted, SIGCONT);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d\n%d\n", getppid(), getpid());
    for (int number; (number = sigwaitinfo(&wanted, NULL)) != SIGRTMAX;)
        if (number > 0)
            printf("%d\n", number);
    return 0;
}
