/* UTF-8 validation. */
#pragma once

#include "dataplane/lib/bytes.h"

/* The length of the well-formed character (RFC 3629 4) that `text` starts with, or 0. */
static inline size_t wh_utf8_character(struct wh_bytes text)
{
	static const uint32_t lowest_by_length[] = { 0, 0, 0x80, 0x800, 0x10000 };

	if (text.size == 0 || text.data[0] < 0x80)
		return text.size > 0;

	size_t length = (size_t)__builtin_clz(~((uint32_t)text.data[0] << 24));

	if (length < 2 || length > 4 || length > text.size)
		return 0;

	uint32_t point = text.data[0] & (0x7fU >> length);

	for (size_t at = 1; at < length; at++) {
		if ((text.data[at] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (text.data[at] & 0x3f);
	}
	if (point < lowest_by_length[length] || point > 0x10ffff || (point >> 11) == (0xd800 >> 11))
		return 0;
	return length;
}

/* Whether a well-formed character is a control character (C0, C1 or DEL), which terminals obey. */
static inline bool wh_utf8_is_control(const uint8_t *character)
{
	return character[0] < ' ' || character[0] == 0x7f ||
	       (character[0] == 0xc2 && character[1] < 0xa0);
}

/* How many bytes at the start of `text` are well-formed. */
static inline size_t wh_utf8_prefix(struct wh_bytes text)
{
	size_t at = 0;

	for (size_t length; (length = wh_utf8_character(wh_bytes_from(text, at))) > 0;)
		at += length;
	return at;
}
