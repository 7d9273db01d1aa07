#include "control/mgmt/outline.h"

#include <stdio.h>

#include "control/mgmt/account.h"

#define MEMBERS_MAX 1000
#define TOO_LARGE "an entry may have at most 1 MiB and 20,000 values" /* as outline.h has them */

/* jansson gathers a string in a buffer that doubles, and then copies it. */
#define COPIES_OF_TEXT 3

static bool is_space(uint8_t byte)
{
	return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static struct wh_bytes after_space(struct wh_bytes text)
{
	while (text.size > 0 && is_space(text.data[0]))
		text = wh_bytes_from(text, 1);
	return text;
}

/* Returns where the string ends that opens at `at`. */
static size_t skip_string(struct wh_bytes text, size_t at)
{
	for (at++; at < text.size && text.data[at] != '"'; at++)
		at += text.data[at] == '\\';
	return WH_MIN(at + 1, text.size);
}

struct wh_json_extent wh_json_measure(struct wh_bytes text)
{
	size_t at = 0, depth = 0, commas = 0, containers = 0;

	for (text = after_space(text); at < text.size;) {
		uint8_t byte = text.data[at];
		bool opens = byte == '[' || byte == '{', closes = byte == ']' || byte == '}';

		if (depth == 0 && (closes || byte == ',' || is_space(byte)))
			break;
		at = byte == '"' ? skip_string(text, at) : at + 1;
		depth = depth + opens - closes;
		containers += opens;
		commas += byte == ',';
		if (depth == 0 && (closes || byte == '"'))
			break;
	}

	size_t values = 1 + commas + containers;

	return (struct wh_json_extent){ wh_bytes_of(text.data, at), values,
					COPIES_OF_TEXT * at + values * WH_JSON_VALUE_BYTES +
						containers * WH_JSON_CONTAINER_BYTES };
}

/* Returns false. */
static bool refuse(struct wh_outline *outline, const uint8_t *place, const char *what)
{
	size_t line = 1, column = 0;

	if (outline->fault != WH_JSON_SOUND)
		return false;
	for (const uint8_t *at = outline->text.data; at < place; at++) {
		line += *at == '\n';
		column = *at == '\n' ? 0 : column + ((*at & 0xc0) != 0x80);
	}
	outline->fault = WH_JSON_MALFORMED;
	snprintf(outline->why, sizeof(outline->why), "line %zu, column %zu: %s", line, column,
		 what);
	return false;
}

static bool is_at_end(const struct wh_outline *outline, struct wh_bytes part)
{
	return part.data + part.size == outline->text.data + outline->text.size;
}

/* Takes the next byte but for white space, if it is this one. */
static bool takes(struct wh_bytes *left, uint8_t byte)
{
	*left = after_space(*left);
	if (left->size == 0 || left->data[0] != byte)
		return false;
	*left = wh_bytes_from(*left, 1);
	return true;
}

static bool miss(struct wh_outline *outline, struct wh_bytes left, const char *what)
{
	if (outline->fault != WH_JSON_SOUND)
		return false;
	refuse(outline, left.data + (left.size > 0), what);
	if (left.size == 0 && is_at_end(outline, left))
		outline->fault = WH_JSON_CUT_SHORT;
	return false;
}

static struct wh_bytes take_value(struct wh_bytes *left)
{
	*left = after_space(*left);

	struct wh_bytes value = wh_json_measure(*left).text;

	*left = wh_bytes_from(*left, value.size);
	return value;
}

static bool borrow(struct wh_outline *outline, size_t bytes)
{
	if (wh_account_borrow(bytes))
		return true;
	outline->fault = WH_JSON_LACKS_ROOM;
	snprintf(outline->why, sizeof(outline->why), WH_NO_ROOM);
	return false;
}

static bool may_parse(struct wh_outline *outline, struct wh_json_extent extent)
{
	if (outline->fault != WH_JSON_SOUND)
		return false;
	if (!outline->is_trusted &&
	    (extent.text.size > WH_PART_BYTES_MAX || extent.values > WH_PART_VALUES_MAX))
		return refuse(outline, extent.text.data + 1, TOO_LARGE);
	if (extent.cost > outline->part_cost && !borrow(outline, extent.cost - outline->part_cost))
		return false;
	outline->part_cost = WH_MAX(outline->part_cost, extent.cost);
	return true;
}

json_t *wh_outline_parse(struct wh_outline *outline, struct wh_bytes part)
{
	size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL |
		       (outline->allows_duplicates ? 0 : JSON_REJECT_DUPLICATES);
	json_error_t error;

	if (!may_parse(outline, wh_json_measure(part)))
		return NULL;

	json_t *value = json_loadb((const char *)part.data, part.size, flags, &error);

	if (value != NULL)
		return value;

	char *quotation = strstr(error.text, " near ");

	if (quotation != NULL)
		*quotation = '\0';
	refuse(outline, part.data + WH_MIN((size_t)error.position, part.size),
	       json_error_code(&error) == json_error_invalid_utf8
		       ? "this is not UTF-8; save the file as UTF-8"
		       : error.text);
	if (json_error_code(&error) == json_error_premature_end_of_input &&
	    is_at_end(outline, part))
		outline->fault = WH_JSON_CUT_SHORT;
	return NULL;
}

bool wh_outline_next(struct wh_outline *outline, struct wh_bytes *left, struct wh_bytes *item)
{
	bool is_first = item->data == NULL;

	if (outline->fault != WH_JSON_SOUND || (is_first && !takes(left, '[')) || takes(left, ']'))
		return false;
	if (!is_first && !takes(left, ','))
		return miss(outline, *left, "',' or ']' expected");
	*item = take_value(left);
	return item->size > 0 || miss(outline, *left, "a value expected");
}

static bool is_sound(struct wh_outline *outline, struct wh_bytes part)
{
	json_decref(wh_outline_parse(outline, part));
	return outline->fault == WH_JSON_SOUND;
}

bool wh_outline_check(struct wh_outline *outline, struct wh_bytes part)
{
	if (!wh_outline_is_array(part))
		return is_sound(outline, part);
	for (struct wh_bytes item = { 0 }; wh_outline_next(outline, &part, &item);)
		is_sound(outline, item);
	return outline->fault == WH_JSON_SOUND;
}

struct wh_bytes wh_outline_member(const struct wh_outline *outline, const json_t *members,
				  const char *key)
{
	const json_t *place = json_object_get(members, key);

	return wh_bytes_of(outline->text.data + json_integer_value(json_array_get(place, 0)),
			   (size_t)json_integer_value(json_array_get(place, 1)));
}

/* A quote or a bracket that is missing in one member shows only later, so those come first. */
static bool miss_after(struct wh_outline *outline, json_t *members, struct wh_bytes left,
		       const char *what)
{
	for (void *at = json_object_iter(members); at != NULL;
	     at = json_object_iter_next(members, at))
		wh_outline_check(outline,
				 wh_outline_member(outline, members, json_object_iter_key(at)));
	return miss(outline, left, what);
}

static bool add_value(struct wh_outline *outline, json_t *members, struct wh_bytes key,
		      struct wh_bytes *left)
{
	const char *name = (const char *)key.data;

	if (strlen(name) != key.size)
		return refuse(outline, left->data, "a key cannot have a NUL in it");
	if (json_object_get(members, name) != NULL && !outline->allows_duplicates)
		return refuse(outline, left->data, "duplicate object key");
	if (!takes(left, ':'))
		return miss_after(outline, members, *left, "':' expected");

	struct wh_bytes value = take_value(left);

	if (value.size == 0)
		return miss_after(outline, members, *left, "a value expected");
	if (!borrow(outline, key.size + WH_JSON_VALUE_BYTES + WH_JSON_CONTAINER_BYTES))
		return false;
	return json_object_set_new(members, name,
				   json_pack("[II]", (json_int_t)(value.data - outline->text.data),
					     (json_int_t)value.size)) == 0 ||
	       refuse(outline, value.data, "out of memory");
}

static bool add_member(struct wh_outline *outline, json_t *members, struct wh_bytes *left)
{
	struct wh_bytes ahead = *left;

	if (!takes(&ahead, '"'))
		return miss_after(outline, members, ahead, "a key expected");

	json_t *key = wh_outline_parse(outline, take_value(left));
	bool is_added = key != NULL && add_value(outline, members, wh_json_bytes(key), left);

	json_decref(key);
	return is_added;
}

/* `left` starts after the opening brace. */
static bool add_members(struct wh_outline *outline, json_t *members, struct wh_bytes *left)
{
	for (size_t count = 0; !takes(left, '}'); count++) {
		if (count > 0 && !takes(left, ','))
			return miss_after(outline, members, *left, "',' or '}' expected");
		if (count == MEMBERS_MAX)
			return refuse(outline, left->data, "there are too many keys");
		if (!add_member(outline, members, left))
			return false;
	}
	return true;
}

json_t *wh_outline_members(struct wh_outline *outline, struct wh_bytes part)
{
	json_t *members = json_object();
	bool is_well = takes(&part, '{') ? add_members(outline, members, &part)
					 : wh_outline_check(outline, take_value(&part));

	part = after_space(part);
	if (is_well && (part.size == 0 || miss_after(outline, members, part, "the end expected")))
		return members;
	json_decref(members);
	return NULL;
}
