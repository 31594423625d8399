/* The part of tail_calls.c that is compiled apart. */
#include "stacks/start.h"

FRAME void drop_elsewhere(cl_mem buffer) { clReleaseMemObject(buffer); } // at: elsewhere
