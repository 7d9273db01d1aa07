/* Escapes a name as text, keeping different names different. Each byte that is not UTF-8, or is
 * part of a control character or of U+FFFD, becomes U+FFFD and two hexadecimal digits. */
#pragma once

#include "dataplane/lib/bytes.h"

/* Room for the longest escaped name. Owner: the calling thread. */
struct wh_escape_buffer {
	uint8_t text[UINT8_MAX * 5];
};

/* Escapes at most 255 bytes, the longest name. The result points into `buffer` or into `name`. */
struct wh_bytes wh_escape_name(struct wh_escape_buffer *buffer, struct wh_bytes name);
