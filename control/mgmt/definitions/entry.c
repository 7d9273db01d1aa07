/* What all entries have in common: the types of their fields, and how they are named to the user.
 */
#include <stdarg.h>
#include <stdio.h>

#include "control/mgmt/account.h"
#include "control/mgmt/command.h"
#include "control/mgmt/definitions/private.h"

/* Of each wording, so that many of one kind neither fill the memory nor hide another. */
#define REMARKS_MAX 100

static const char *const expectations[] = {
	[WH_FIELD_TEXT] = "a string",     [WH_FIELD_NAME] = "a string of at most 255 bytes",
	[WH_FIELD_VHOST] = "a string",    [WH_FIELD_ON] = "true or false",
	[WH_FIELD_OFF] = "true or false", [WH_FIELD_INTEGER] = "an integer",
	[WH_FIELD_OBJECT] = "an object",  [WH_FIELD_TAGS] = "an array of strings",
};

static WH_PRINTF(3, 0) void describe(const struct wh_import *import,
				     char text[WH_RESULT_TEXT_BYTES], const char *format,
				     va_list values)
{
	static const struct {
		const char *field, *lead;
	} parts[] = { { "name", "" },
		      { "user", "of " },
		      { "source", "from " },
		      { "destination", "to " },
		      { "vhost", "in vhost " } };
	FILE *out = fmemopen(text, WH_RESULT_TEXT_BYTES - 1, "w");

	text[0] = text[WH_RESULT_TEXT_BYTES - 1] = '\0';
	if (out == NULL)
		return;
	if (import->file[0] != '\0')
		fprintf(out, "%s: ", import->file);
	if (import->section != NULL)
		fprintf(out, "%s[%zu]", import->section, import->index);
	for (size_t at = 0; at < WH_COUNT_OF(parts); at++) {
		const char *name = json_string_value(wh_entry_get(import, parts[at].field));

		if (name != NULL)
			fprintf(out, " %s'%.160s'", parts[at].lead, name);
	}
	if (import->section != NULL)
		fputs(": ", out);
	vfprintf(out, format, values);
	fclose(out);
}

bool wh_entry_refuse(struct wh_import *import, const char *format, ...)
{
	char text[WH_RESULT_TEXT_BYTES];
	va_list values;

	va_start(values, format);
	describe(import, text, format, values);
	va_end(values);
	wh_result_fail(import->result, WH_INVALID, "%s", text);
	return false;
}

static WH_PRINTF(3, 0) void remark(struct wh_import *import, json_t *remarks, const char *format,
				   va_list values)
{
	char text[WH_RESULT_TEXT_BYTES];

	if (json_object_get(import->remark_counts, format) == NULL)
		json_object_set_new(import->remark_counts, format, json_pack("[i]", 0));

	json_t *tally = json_object_get(import->remark_counts, format);
	json_int_t count = json_integer_value(json_array_get(tally, 0)) + 1;

	json_integer_set(json_array_get(tally, 0), count);
	if (count > REMARKS_MAX + 1)
		return;
	describe(import, text, format, values);
	import->lacks_room |= !wh_account_borrow(strlen(text) + WH_JSON_VALUE_BYTES);
	json_array_append_new(count <= REMARKS_MAX ? remarks : tally, wh_json_text(wh_text(text)));
}

void wh_import_sum_up_warnings(struct wh_import *import)
{
	const char *format;
	json_t *tally;

	json_object_foreach(import->remark_counts, format, tally) {
		json_int_t more = json_integer_value(json_array_get(tally, 0)) - REMARKS_MAX;

		if (more > 0)
			json_array_append_new(
				import->warnings,
				json_sprintf("%lld more like this: %s", more,
					     json_string_value(json_array_get(tally, 1))));
	}
}

bool wh_entry_warn(struct wh_import *import, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	remark(import, import->warnings, format, values);
	va_end(values);
	return true;
}

bool wh_entry_cannot_enforce(struct wh_import *import, const char *format, ...)
{
	va_list values;

	import->unenforceable_count += !import->skips_unenforceable;
	va_start(values, format);
	remark(import, import->skips_unenforceable ? import->warnings : import->unenforceable,
	       format, values);
	va_end(values);
	return true;
}

static wh_place scope_of(const struct wh_import *import, const json_t *vhost)
{
	return vhost != NULL ? wh_inventory_find(&import->inventory, WH_KIND_VHOST, 0,
						 wh_json_bytes(vhost))
			     : 0;
}

json_t *wh_import_find(struct wh_import *import, enum wh_kind kind, const json_t *vhost,
		       struct wh_bytes name)
{
	const struct wh_inventory *inventory = &import->inventory;
	wh_place item = wh_inventory_find(inventory, kind, scope_of(import, vhost), name);

	if (item == 0)
		return NULL;

	json_t *value = wh_inventory_load(inventory, wh_inventory_item(inventory, item)->value);

	if (json_array_append_new(import->found, value) == 0)
		return value;
	import->lacks_room = true;
	return NULL;
}

static wh_place store_briefly(struct wh_import *import, const json_t *what)
{
	json_t *brief = json_copy((json_t *)what), *value;
	const char *field;
	void *next;

	json_object_foreach_safe(brief, next, field, value)
	{
		if (strcmp(field, "vhost") == 0 || json_is_false(value) ||
		    (json_is_object(value) && json_object_size(value) == 0))
			json_object_del(brief, field);
	}

	wh_place place = wh_inventory_store(&import->inventory, brief);

	json_decref(brief);
	return place;
}

void wh_import_note(struct wh_import *import, enum wh_kind kind, const json_t *vhost,
		    struct wh_bytes name, const json_t *what)
{
	wh_inventory_put(&import->inventory, kind, scope_of(import, vhost), name,
			 store_briefly(import, what));
}

static void add_step(struct wh_import *import, struct wh_step step)
{
	wh_buffer_add(&import->steps, wh_bytes_of(&step, sizeof(step)));
}

void wh_entry_plan_declaration(struct wh_import *import, enum wh_kind kind, enum wh_method_id id)
{
	struct wh_step step = { scope_of(import, wh_entry_get(import, "vhost")),
				store_briefly(import, import->entry), id };

	add_step(import, step);
	if (kind != WH_KIND_BINDING)
		wh_inventory_put(&import->inventory, kind, step.vhost,
				 wh_entry_bytes(import, "name"), step.value);
	import->added[kind]++;
}

/* The value in today's form, which the caller owns, or NULL if it has the wrong type. */
static json_t *converted(enum wh_field_type type, json_t *value)
{
	switch (type) {
	case WH_FIELD_TEXT:
	case WH_FIELD_VHOST:
		return json_is_string(value) ? json_incref(value) : NULL;
	case WH_FIELD_NAME:
		return json_is_string(value) && json_string_length(value) <= WH_SHORTSTR_MAX
			       ? json_incref(value)
			       : NULL;
	case WH_FIELD_ON:
	case WH_FIELD_OFF:
		return json_is_boolean(value) ? value : NULL;
	case WH_FIELD_INTEGER:
		return json_is_integer(value) ? json_incref(value) : NULL;
	case WH_FIELD_OBJECT:
		/* Erlang's encoders cannot tell an empty object from an empty list. */
		if (json_is_array(value) && json_array_size(value) == 0)
			return json_object();
		return json_copy(json_is_object(value) ? value : NULL);
	case WH_FIELD_TAGS:
		if (json_is_string(value))
			return wh_definitions_tags(json_string_value(value));
		return json_is_array(value) ? json_incref(value) : NULL;
	default:
		return json_incref(value);
	}
}

static bool read_vhost(struct wh_import *import, const json_t *named)
{
	if (import->only_vhost == NULL && named == NULL)
		return wh_entry_refuse(import, "\"vhost\" is missing. For the definitions of one "
					       "virtual host, say which to import them into");
	if (import->only_vhost == NULL)
		return wh_import_find(import, WH_KIND_VHOST, NULL, wh_json_bytes(named)) != NULL ||
		       wh_entry_refuse(import, "that vhost is neither in the definitions nor on "
					       "the broker");
	if (import->first_vhost == NULL)
		import->first_vhost = json_incref((json_t *)named);
	if (named != NULL && !json_equal(named, import->first_vhost))
		return wh_entry_refuse(import, "these are the definitions of several virtual "
					       "hosts, and cannot be imported into one");
	json_object_set(import->entry, "vhost", import->only_vhost);
	return true;
}

static bool read_field(struct wh_import *import, const struct wh_field *field, json_t *original)
{
	json_t *value = json_object_get(original, field->name);

	if (json_is_null(value))
		value = NULL;
	if (value != NULL &&
	    json_object_set_new(import->entry, field->name, converted(field->type, value)) != 0)
		return wh_entry_refuse(import, "\"%s\" must be %s", field->name,
				       expectations[field->type]);
	if (field->type == WH_FIELD_VHOST)
		return read_vhost(import, value);
	if (value != NULL)
		return true;
	if (field->is_required)
		return wh_entry_refuse(import, "\"%s\" is missing", field->name);
	if (field->type == WH_FIELD_ON || field->type == WH_FIELD_OFF)
		json_object_set_new(import->entry, field->name,
				    json_boolean(field->type == WH_FIELD_ON));
	else if (field->type == WH_FIELD_OBJECT)
		json_object_set_new(import->entry, field->name, json_object());
	return true;
}

bool wh_entry_read(struct wh_import *import, const struct wh_section *section, json_t *original)
{
	const char *name;
	json_t *value;

	if (!json_is_object(original))
		return wh_entry_refuse(import, "it must be an object");
	for (const struct wh_field *field = section->fields; field->name != NULL; field++) {
		if (!read_field(import, field, original))
			return false;
	}
	json_object_foreach(original, name, value) {
		if (!json_is_null(value) && wh_entry_get(import, name) == NULL)
			wh_entry_warn(import, "the field \"%s\" is not known, and is ignored",
				      name);
	}
	return true;
}

bool wh_entry_plan_command(struct wh_import *import, const char *command, const char *const *fields)
{
	json_t *request = json_pack("{ss}", "command", command);
	struct wh_result verdict = { 0 };

	for (; *fields != NULL; fields++) {
		if (wh_entry_get(import, *fields) != NULL)
			json_object_set(request, *fields, wh_entry_get(import, *fields));
	}

	bool is_right = wh_command_vet(request, &verdict);

	add_step(import, (struct wh_step){ 0, wh_inventory_store(&import->inventory, request) });
	json_decref(request);
	return is_right || wh_entry_refuse(import, "%s", verdict.text);
}
