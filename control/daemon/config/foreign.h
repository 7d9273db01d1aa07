/* The keys of RabbitMQ 4.2 and its plug-ins that have no setting here. */
#pragma once

#include "dataplane/base/macros.h"

/* A key that keeps somebody out cannot be ignored, unless it asks for what wirehare does anyway.
 * Constant. */
struct wh_foreign_guard {
	const char *key;      /* for fnmatch(3) */
	const char *harmless; /* such a value, or NULL */
	const char *instead;  /* what wirehare does */
};

extern const struct wh_foreign_guard wh_foreign_guards[];
extern const size_t wh_foreign_guard_count;

/* The others, for fnmatch(3). Where a family has keys that do mean something, it is spelled out, so
 * that a slip in one of those is not taken for one of these. */
extern const char *const wh_foreign_keys[];
extern const size_t wh_foreign_key_count;
