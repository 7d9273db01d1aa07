/* What all entries have in common: the types of their fields, and how they are named to the user.
 */
#include <stdarg.h>
#include <stdio.h>

#include "control/admin/command.h"
#include "control/admin/definitions/file.h"
#include "control/admin/definitions/private.h"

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

static WH_PRINTF(3, 0) void remark(const struct wh_import *import, json_t *remarks,
				   const char *format, va_list values)
{
	char text[WH_RESULT_TEXT_BYTES];

	describe(import, text, format, values);
	json_array_append_new(remarks, wh_json_text(wh_text(text)));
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

	va_start(values, format);
	remark(import, import->skips_unenforceable ? import->warnings : import->unenforceable,
	       format, values);
	va_end(values);
	return true;
}

json_t *wh_import_find(const struct wh_import *import, enum wh_kind kind, const json_t *vhost,
		       struct wh_bytes name)
{
	struct wh_bytes scope = wh_json_bytes(vhost);

	return json_object_getn(
		json_object_getn(import->known[kind], (const char *)scope.data, scope.size),
		(const char *)name.data, name.size);
}

void wh_import_note(struct wh_import *import, enum wh_kind kind, const json_t *vhost,
		    struct wh_bytes name, json_t *what)
{
	const char *scope = (const char *)wh_json_bytes(vhost).data;

	if (json_object_get(import->known[kind], scope) == NULL)
		json_object_set_new(import->known[kind], scope, json_object());
	json_object_setn(json_object_get(import->known[kind], scope), (const char *)name.data,
			 name.size, what);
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
		import->first_vhost = named;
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

	json_array_append_new(import->commands, request);
	return is_right || wh_entry_refuse(import, "%s", verdict.text);
}
