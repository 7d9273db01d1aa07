/* What all entries share: reading their fields, finding them by name, and reporting errors. */
#include <stdarg.h>
#include <stdio.h>

#include "control/mgmt/command.h"
#include "control/mgmt/definitions/private.h"
#include "control/mgmt/memory.h"

/* For each format string, so that one kind of warning cannot fill memory or hide the others. */
#define WARNINGS_MAX 100

static const char *const type_names[] = {
	[WH_FIELD_TEXT] = "a string",
	[WH_FIELD_NAME] = "a string of at most 255 bytes",
	[WH_FIELD_VHOST] = "a string",
	[WH_FIELD_DEFAULT_TRUE] = "true or false",
	[WH_FIELD_DEFAULT_FALSE] = "true or false",
	[WH_FIELD_INTEGER] = "an integer",
	[WH_FIELD_OBJECT] = "an object",
	[WH_FIELD_TAGS] = "an array of strings",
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

bool wh_entry_reject(struct wh_import *import, const char *format, ...)
{
	char text[WH_RESULT_TEXT_BYTES];
	va_list values;

	va_start(values, format);
	describe(import, text, format, values);
	va_end(values);
	wh_result_fail(import->result, WH_INVALID, "%s", text);
	return false;
}

static WH_PRINTF(3, 0) void add_warning(struct wh_import *import, json_t *list, const char *format,
					va_list values)
{
	char text[WH_RESULT_TEXT_BYTES];

	if (json_object_get(import->warning_counts, format) == NULL)
		json_object_set_new(import->warning_counts, format, json_pack("[i]", 0));

	json_t *counter = json_object_get(import->warning_counts, format);
	json_int_t count = json_integer_value(json_array_get(counter, 0)) + 1;

	json_integer_set(json_array_get(counter, 0), count);
	if (count > WARNINGS_MAX + 1)
		return;
	describe(import, text, format, values);
	import->out_of_memory |= !wh_mgmt_mem_charge_temp(strlen(text) + WH_JSON_VALUE_BYTES);
	json_array_append_new(count <= WARNINGS_MAX ? list : counter, wh_json_text(wh_text(text)));
}

void wh_import_sum_up_warnings(struct wh_import *import)
{
	const char *format;
	json_t *counter;

	json_object_foreach(import->warning_counts, format, counter) {
		json_int_t more = json_integer_value(json_array_get(counter, 0)) - WARNINGS_MAX;

		if (more > 0)
			json_array_append_new(
				import->warnings,
				json_sprintf("%lld more like this: %s", more,
					     json_string_value(json_array_get(counter, 1))));
	}
}

bool wh_entry_warn(struct wh_import *import, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	add_warning(import, import->warnings, format, values);
	va_end(values);
	return true;
}

bool wh_entry_cannot_enforce(struct wh_import *import, const char *format, ...)
{
	va_list values;

	import->unenforceable_count += !import->skips_unenforceable;
	va_start(values, format);
	add_warning(import, import->skips_unenforceable ? import->warnings : import->unenforceable,
		    format, values);
	va_end(values);
	return true;
}

static wh_symtab_ref scope_of(const struct wh_import *import, const json_t *vhost)
{
	return vhost != NULL
		       ? wh_symtab_find(&import->symtab, WH_KIND_VHOST, 0, wh_json_bytes(vhost))
		       : 0;
}

json_t *wh_import_find(struct wh_import *import, enum wh_import_kind kind, const json_t *vhost,
		       struct wh_bytes name)
{
	const struct wh_symtab *symtab = &import->symtab;
	wh_symtab_ref symbol = wh_symtab_find(symtab, kind, scope_of(import, vhost), name);

	if (symbol == 0)
		return NULL;

	json_t *value = wh_symtab_load(symtab, wh_symtab_symbol(symtab, symbol)->value);

	if (json_array_append_new(import->found, value) == 0)
		return value;
	import->out_of_memory = true;
	return NULL;
}

static wh_symtab_ref store_compact(struct wh_import *import, const json_t *what)
{
	json_t *compact = json_copy((json_t *)what), *value;
	const char *field;
	void *next;

	json_object_foreach_safe(compact, next, field, value) {
		if (strcmp(field, "vhost") == 0 || json_is_false(value) ||
		    (json_is_object(value) && json_object_size(value) == 0))
			json_object_del(compact, field);
	}

	wh_symtab_ref ref = wh_symtab_store(&import->symtab, compact);

	json_decref(compact);
	return ref;
}

void wh_import_define(struct wh_import *import, enum wh_import_kind kind, const json_t *vhost,
		      struct wh_bytes name, const json_t *what)
{
	wh_symtab_put(&import->symtab, kind, scope_of(import, vhost), name,
		      store_compact(import, what));
}

static void add_step(struct wh_import *import, struct wh_import_step step)
{
	wh_buffer_add(&import->steps, wh_bytes_of(&step, sizeof(step)));
}

bool wh_entry_plan_declaration(struct wh_import *import, enum wh_import_kind kind,
			       enum wh_method_id id)
{
	struct wh_import_step step = { scope_of(import, wh_entry_get(import, "vhost")),
				       store_compact(import, import->entry), id };

	add_step(import, step);
	if (kind != WH_KIND_BINDING)
		wh_symtab_put(&import->symtab, kind, step.vhost, wh_entry_bytes(import, "name"),
			      step.value);
	import->added[kind]++;
	return true;
}

/* Returns a new reference to the value in normalised form, or NULL if it has the wrong type. */
static json_t *converted(enum wh_entry_field_type type, json_t *value)
{
	switch (type) {
	case WH_FIELD_TEXT:
	case WH_FIELD_VHOST:
		return json_is_string(value) ? json_incref(value) : NULL;
	case WH_FIELD_NAME:
		return json_is_string(value) && json_string_length(value) <= WH_SHORTSTR_MAX
			       ? json_incref(value)
			       : NULL;
	case WH_FIELD_DEFAULT_TRUE:
	case WH_FIELD_DEFAULT_FALSE:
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
			return wh_json_split_words(json_string_value(value));
		return json_is_array(value) ? json_incref(value) : NULL;
	default:
		return json_incref(value);
	}
}

static bool read_vhost(struct wh_import *import, const json_t *named)
{
	if (import->only_vhost == NULL && named == NULL)
		return wh_entry_reject(import, "\"vhost\" is missing. For the definitions of one "
					       "virtual host, say which to import them into");
	if (import->only_vhost == NULL)
		return wh_import_find(import, WH_KIND_VHOST, NULL, wh_json_bytes(named)) != NULL ||
		       wh_entry_reject(import, "that vhost is neither in the definitions nor on "
					       "the broker");
	if (import->first_vhost == NULL)
		import->first_vhost = json_incref((json_t *)named);
	if (named != NULL && !json_equal(named, import->first_vhost))
		return wh_entry_reject(import, "these are the definitions of several virtual "
					       "hosts, and cannot be imported into one");
	json_object_set(import->entry, "vhost", import->only_vhost);
	return true;
}

static bool read_field(struct wh_import *import, const struct wh_entry_field *field,
		       json_t *original)
{
	json_t *value = json_object_get(original, field->name);

	if (json_is_null(value))
		value = NULL;
	if (value != NULL &&
	    json_object_set_new(import->entry, field->name, converted(field->type, value)) != 0)
		return wh_entry_reject(import, "\"%s\" must be %s", field->name,
				       type_names[field->type]);
	if (field->type == WH_FIELD_VHOST)
		return read_vhost(import, value);
	if (value != NULL)
		return true;
	if (field->is_required)
		return wh_entry_reject(import, "\"%s\" is missing", field->name);
	if (field->type == WH_FIELD_DEFAULT_TRUE || field->type == WH_FIELD_DEFAULT_FALSE)
		json_object_set_new(import->entry, field->name,
				    json_boolean(field->type == WH_FIELD_DEFAULT_TRUE));
	else if (field->type == WH_FIELD_OBJECT)
		json_object_set_new(import->entry, field->name, json_object());
	return true;
}

bool wh_entry_read(struct wh_import *import, const struct wh_section *section, json_t *original)
{
	const char *name;
	json_t *value;

	if (!json_is_object(original))
		return wh_entry_reject(import, "it must be an object");
	for (const struct wh_entry_field *field = section->fields; field->name != NULL; field++) {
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
	struct wh_result validation = { 0 };

	for (; *fields != NULL; fields++) {
		if (wh_entry_get(import, *fields) != NULL)
			json_object_set(request, *fields, wh_entry_get(import, *fields));
	}

	bool is_valid = wh_mgmt_validate_command(request, &validation);

	add_step(import, (struct wh_import_step){ 0, wh_symtab_store(&import->symtab, request) });
	json_decref(request);
	return is_valid || wh_entry_reject(import, "%s", validation.text);
}
