/* Built twice, into the same code with different lines. */
#include "stacks/start.h"

#ifdef SECOND
void work(cl_context context) { clCreateBuffer(context, 0, 4, NULL, NULL); KEEP_FRAME(); } // at: second
#else
void work(cl_context context) { clCreateBuffer(context, 0, 4, NULL, NULL); KEEP_FRAME(); } // at: first
#endif
