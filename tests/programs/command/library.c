/* A library that does nothing, or with -DON_LOAD=STATEMENT does that when it is opened. */
#include <stdlib.h>
#include <unistd.h>

#ifdef ON_LOAD
__attribute__((constructor)) static void on_load(void) { ON_LOAD; }
#endif

#ifdef THREAD_LOCAL_BYTES
__attribute__((tls_model("initial-exec"))) __thread char storage[THREAD_LOCAL_BYTES];
char *use_storage(void) { return storage; }
#endif
