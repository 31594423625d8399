/* A library that frees what it is given. */
#include <stdlib.h>

int disposed;

void dispose(void *block)
{
    free(block); // at: library
    disposed++;
}
