/* The keys of RabbitMQ 4.2 and its plug-ins that wirehare does not implement. */
#pragma once

#include "dataplane/lib/macros.h"

/* A key that restricts something or sets a credential. Ignoring it would be unsafe, so it is an
 * error unless its value asks for what wirehare does anyway. Constant. */
struct wh_refused_key {
	const char *key;      /* a pattern for fnmatch(3) */
	const char *harmless; /* an FNM_EXTMATCH pattern for the values that pass, or NULL */
	const char *instead;  /* what wirehare does, for the error message */
};

extern const struct wh_refused_key wh_refused_keys[];
extern const size_t wh_refused_key_count;

/* Patterns for the keys that only get a warning. They tune, grant, or belong to a feature that is
 * missing or in wh_refused_keys. In a family that also has supported keys they are listed one by
 * one, so that a typo in a supported key is not silently ignored. */
extern const char *const wh_ignored_keys[];
extern const size_t wh_ignored_key_count;
