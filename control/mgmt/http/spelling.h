/* A name as text that no other name has, for where it has to tell queues apart. Each byte that
 * is not UTF-8, or is part of a control character or of U+FFFD, becomes U+FFFD and two
 * hexadecimal digits. */
#pragma once

#include "dataplane/lib/bytes.h"

/* Owner: whoever holds it. */
struct wh_spelling {
	uint8_t room[UINT8_MAX * 5];
};

/* Takes the first 255 bytes, which is all that a name can have. The result is borrowed from one of
 * the arguments. */
struct wh_bytes wh_spell(struct wh_spelling *spelling, struct wh_bytes name);
