#include "dataplane/lib/assert.h"

#include <stdio.h>
#include <stdlib.h>

void wh_panic(const char *file, int line, const char *what)
{
	fprintf(stderr, "wirehare: %s:%d: %s\n", file, line, what);
	abort();
}
