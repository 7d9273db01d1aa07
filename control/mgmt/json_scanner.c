#include "control/mgmt/json_scanner.h"

#include <stdio.h>

#include "control/mgmt/memory.h"

#define MEMBERS_MAX 1000
#define TOO_LARGE "an entry may have at most 1 MiB and 20,000 values" /* see json_scanner.h */

/* jansson collects a string in a buffer that doubles, and then copies it. */
#define COPIES_OF_TEXT 3

static bool is_space(uint8_t byte)
{
	return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static struct wh_bytes skip_space(struct wh_bytes text)
{
	while (text.size > 0 && is_space(text.data[0]))
		text = wh_bytes_from(text, 1);
	return text;
}

/* Returns the offset just past the string that opens at `at`. */
static size_t skip_string(struct wh_bytes text, size_t at)
{
	for (at++; at < text.size && text.data[at] != '"'; at++)
		at += text.data[at] == '\\';
	return WH_MIN(at + 1, text.size);
}

struct wh_json_extent wh_json_measure(struct wh_bytes text)
{
	size_t at = 0, depth = 0, commas = 0, containers = 0;

	for (text = skip_space(text); at < text.size;) {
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

/* Records the first fault, with its line and column. Returns false. */
static bool fail_at(struct wh_json_scanner *scanner, const uint8_t *position, const char *what)
{
	size_t line = 1, column = 0;

	if (scanner->fault != WH_JSON_OK)
		return false;
	for (const uint8_t *at = scanner->text.data; at < position; at++) {
		line += *at == '\n';
		column = *at == '\n' ? 0 : column + ((*at & 0xc0) != 0x80);
	}
	scanner->fault = WH_JSON_MALFORMED;
	snprintf(scanner->why, sizeof(scanner->why), "line %zu, column %zu: %s", line, column,
		 what);
	return false;
}

static bool is_at_end(const struct wh_json_scanner *scanner, struct wh_bytes part)
{
	return part.data + part.size == scanner->text.data + scanner->text.size;
}

/* Skips white space, and consumes the next byte if it is `byte`. */
static bool accept_byte(struct wh_bytes *left, uint8_t byte)
{
	*left = skip_space(*left);
	if (left->size == 0 || left->data[0] != byte)
		return false;
	*left = wh_bytes_from(*left, 1);
	return true;
}

static bool fail_expected(struct wh_json_scanner *scanner, struct wh_bytes left, const char *what)
{
	if (scanner->fault != WH_JSON_OK)
		return false;
	fail_at(scanner, left.data + (left.size > 0), what);
	if (left.size == 0 && is_at_end(scanner, left))
		scanner->fault = WH_JSON_TRUNCATED;
	return false;
}

static struct wh_bytes take_value(struct wh_bytes *left)
{
	*left = skip_space(*left);

	struct wh_bytes value = wh_json_measure(*left).text;

	*left = wh_bytes_from(*left, value.size);
	return value;
}

static bool charge(struct wh_json_scanner *scanner, size_t bytes)
{
	if (wh_mgmt_mem_charge_temp(bytes))
		return true;
	scanner->fault = WH_JSON_NO_MEMORY;
	snprintf(scanner->why, sizeof(scanner->why), WH_NO_ROOM);
	return false;
}

static bool may_parse(struct wh_json_scanner *scanner, struct wh_json_extent extent)
{
	if (scanner->fault != WH_JSON_OK)
		return false;
	if (!scanner->is_trusted &&
	    (extent.text.size > WH_JSON_PART_BYTES_MAX || extent.values > WH_JSON_PART_VALUES_MAX))
		return fail_at(scanner, extent.text.data + 1, TOO_LARGE);
	if (extent.cost > scanner->part_cost && !charge(scanner, extent.cost - scanner->part_cost))
		return false;
	scanner->part_cost = WH_MAX(scanner->part_cost, extent.cost);
	return true;
}

json_t *wh_json_scan_parse(struct wh_json_scanner *scanner, struct wh_bytes part)
{
	size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL |
		       (scanner->allows_duplicates ? 0 : JSON_REJECT_DUPLICATES);
	json_error_t error;

	if (!may_parse(scanner, wh_json_measure(part)))
		return NULL;

	json_t *value = json_loadb((const char *)part.data, part.size, flags, &error);

	if (value != NULL)
		return value;

	char *excerpt = strstr(error.text, " near ");

	if (excerpt != NULL)
		*excerpt = '\0';
	fail_at(scanner, part.data + WH_MIN((size_t)error.position, part.size),
		json_error_code(&error) == json_error_invalid_utf8
			? "this is not UTF-8; save the file as UTF-8"
			: error.text);
	if (json_error_code(&error) == json_error_premature_end_of_input &&
	    is_at_end(scanner, part))
		scanner->fault = WH_JSON_TRUNCATED;
	return NULL;
}

bool wh_json_scan_next(struct wh_json_scanner *scanner, struct wh_bytes *left,
		       struct wh_bytes *item)
{
	bool is_first = item->data == NULL;

	if (scanner->fault != WH_JSON_OK || (is_first && !accept_byte(left, '[')) ||
	    accept_byte(left, ']'))
		return false;
	if (!is_first && !accept_byte(left, ','))
		return fail_expected(scanner, *left, "',' or ']' expected");
	*item = take_value(left);
	return item->size > 0 || fail_expected(scanner, *left, "a value expected");
}

static bool is_valid(struct wh_json_scanner *scanner, struct wh_bytes part)
{
	json_decref(wh_json_scan_parse(scanner, part));
	return scanner->fault == WH_JSON_OK;
}

bool wh_json_scan_check(struct wh_json_scanner *scanner, struct wh_bytes part)
{
	if (!wh_json_text_is_array(part))
		return is_valid(scanner, part);
	for (struct wh_bytes item = { 0 }; wh_json_scan_next(scanner, &part, &item);)
		is_valid(scanner, item);
	return scanner->fault == WH_JSON_OK;
}

struct wh_bytes wh_json_member_text(const struct wh_json_scanner *scanner, const json_t *members,
				    const char *key)
{
	const json_t *range = json_object_get(members, key);

	return wh_bytes_of(scanner->text.data + json_integer_value(json_array_get(range, 0)),
			   (size_t)json_integer_value(json_array_get(range, 1)));
}

/* A missing quote or bracket is noticed only after the member that lacks it. So check the earlier
 * members first, to report the fault where it is. */
static bool fail_in_object(struct wh_json_scanner *scanner, json_t *members, struct wh_bytes left,
			   const char *what)
{
	for (void *at = json_object_iter(members); at != NULL;
	     at = json_object_iter_next(members, at))
		wh_json_scan_check(scanner,
				   wh_json_member_text(scanner, members, json_object_iter_key(at)));
	return fail_expected(scanner, left, what);
}

static bool add_value(struct wh_json_scanner *scanner, json_t *members, struct wh_bytes key,
		      struct wh_bytes *left)
{
	const char *name = (const char *)key.data;

	if (strlen(name) != key.size)
		return fail_at(scanner, left->data, "a key cannot have a NUL in it");
	if (json_object_get(members, name) != NULL && !scanner->allows_duplicates)
		return fail_at(scanner, left->data, "duplicate object key");
	if (!accept_byte(left, ':'))
		return fail_in_object(scanner, members, *left, "':' expected");

	struct wh_bytes value = take_value(left);

	if (value.size == 0)
		return fail_in_object(scanner, members, *left, "a value expected");
	if (!charge(scanner, key.size + WH_JSON_VALUE_BYTES + WH_JSON_CONTAINER_BYTES))
		return false;
	return json_object_set_new(members, name,
				   json_pack("[II]", (json_int_t)(value.data - scanner->text.data),
					     (json_int_t)value.size)) == 0 ||
	       fail_at(scanner, value.data, "out of memory");
}

static bool add_member(struct wh_json_scanner *scanner, json_t *members, struct wh_bytes *left)
{
	struct wh_bytes ahead = *left;

	if (!accept_byte(&ahead, '"'))
		return fail_in_object(scanner, members, ahead, "a key expected");

	json_t *key = wh_json_scan_parse(scanner, take_value(left));
	bool is_added = key != NULL && add_value(scanner, members, wh_json_bytes(key), left);

	json_decref(key);
	return is_added;
}

/* `left` starts after the opening brace. */
static bool add_members(struct wh_json_scanner *scanner, json_t *members, struct wh_bytes *left)
{
	for (size_t count = 0; !accept_byte(left, '}'); count++) {
		if (count > 0 && !accept_byte(left, ','))
			return fail_in_object(scanner, members, *left, "',' or '}' expected");
		if (count == MEMBERS_MAX)
			return fail_at(scanner, left->data, "there are too many keys");
		if (!add_member(scanner, members, left))
			return false;
	}
	return true;
}

json_t *wh_json_scan_object(struct wh_json_scanner *scanner, struct wh_bytes part)
{
	json_t *members = json_object();
	bool ok = accept_byte(&part, '{') ? add_members(scanner, members, &part)
					  : wh_json_scan_check(scanner, take_value(&part));

	part = skip_space(part);
	if (ok && (part.size == 0 || fail_in_object(scanner, members, part, "the end expected")))
		return members;
	json_decref(members);
	return NULL;
}
