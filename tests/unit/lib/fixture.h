/* What the tests of dataplane/lib share. Criterion gives each test a process of its own. */
#pragma once

#include <criterion/criterion.h>

#include "dataplane/lib/heap.h"
#include "dataplane/lib/random.h"

/* A cr_assert reports to the runner even when it holds, which is too slow for inner loops. */
#define CHECK(condition)                                  \
	do {                                              \
		if (!(condition))                         \
			cr_assert_fail("%s", #condition); \
	} while (0)

/* Returns an empty heap, which replaces the one returned before. */
struct wh_heap *fresh_heap(void);

/* A number below `bound`, from a sequence that is the same in every run. */
size_t draw(size_t bound);

/* Like draw, but every order of magnitude below 2^bits is equally likely. */
size_t draw_magnitude(unsigned bits);
