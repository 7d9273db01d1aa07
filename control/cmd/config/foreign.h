/* The keys of RabbitMQ 4.2 and its plug-ins that have no setting here. */
#pragma once

#include "dataplane/lib/macros.h"

/* A key that restricts something or sets a credential cannot be ignored, unless it asks for what
 * wirehare does anyway. Constant. */
struct wh_foreign_guard {
	const char *key;      /* for fnmatch(3) */
	const char *harmless; /* such values, as an extended pattern; or NULL */
	const char *instead;  /* what wirehare does */
	uint64_t laxer_from;  /* unless 0, the numbers from this one up restrict nothing more */
};

extern const struct wh_foreign_guard wh_foreign_guards[];
extern const size_t wh_foreign_guard_count;

/* The others, for fnmatch(3). They tune, grant, or belong to something that is not served or that a
 * guard refuses. Where a family has keys that do mean something, it is spelled out, so
 * that a slip in one of those is not taken for one of these. */
extern const char *const wh_foreign_keys[];
extern const size_t wh_foreign_key_count;
