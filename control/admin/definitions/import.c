/* The course of an import: see what the broker has, plan each entry, and carry out the plan. */
#include <stdio.h>
#include <stdlib.h>

#include "control/access/user.h"
#include "control/admin/definitions/private.h"
#include "control/topology/exchange.h"

#define ADVICE_BYTES 280 /* of the error about what cannot be enforced */

/* Each refers only to those before it. Restrictions come before the permissions that they narrow,
 * so that nobody has more than the file gives, not even for a moment. */
static const struct wh_section *const sections[] = {
	&wh_section_vhosts,
	&wh_section_users,
	&wh_section_topic_permissions,
	&wh_section_parameters,
	&wh_section_global_parameters,
	&wh_section_policies,
	&wh_section_permissions,
	&wh_section_exchanges,
	&wh_section_queues,
	&wh_section_bindings,
};

/* What an export says of itself, and of the virtual host that it was taken from. */
static const char *const headings[] = {
	"rabbit_version",
	"rabbitmq_version",
	"product_name",
	"product_version",
	"rabbitmq_definition_format",
	"original_cluster_name",
	"original_vhost_name",
	"explanation",
	"description",
	"metadata",
	"limits",
};

static bool survey(struct wh_import *import, enum wh_kind kind, const char *command,
		   const char *const *columns)
{
	const char *vhost = kind > WH_KIND_USER ? json_string_value(import->only_vhost) : NULL;
	json_t *rows = wh_definitions_list(import->desk, command, vhost, columns, import->result);

	for (size_t at = 0; at < json_array_size(rows); at++) {
		json_t *row = json_array_get(rows, at);

		wh_import_note(import, kind, json_object_get(row, "vhost"),
			       wh_json_bytes(json_object_get(row, columns[0])), row);
	}
	json_decref(rows);
	return wh_result_is_good(import->result);
}

static bool survey_all(struct wh_import *import)
{
	import->status = wh_desk_status(import->desk);
	if (import->status == NULL) {
		wh_result_fail(import->result, WH_UNAVAILABLE, "the broker is stopping");
		return false;
	}
	return survey(import, WH_KIND_VHOST, "list_vhosts",
		      WH_NAMES("name", "default_queue_type")) &&
	       survey(import, WH_KIND_USER, "list_users", WH_NAMES("user")) &&
	       survey(import, WH_KIND_POLICY, "list_policies", WH_NAMES("name", "vhost")) &&
	       survey(import, WH_KIND_OPERATOR_POLICY, "list_operator_policies",
		      WH_NAMES("name", "vhost")) &&
	       survey(import, WH_KIND_EXCHANGE, "list_exchanges",
		      WH_NAMES("name", "vhost", "type", "durable", "auto_delete", "internal",
			       "arguments")) &&
	       survey(import, WH_KIND_QUEUE, "list_queues",
		      WH_NAMES("name", "vhost", "durable", "auto_delete", "exclusive",
			       "arguments"));
}

static bool check_outline(struct wh_import *import, json_t *document)
{
	bool has_section = false;
	const char *key;
	json_t *value;

	json_object_foreach(document, key, value) {
		bool is_section = false, is_heading = false;

		for (size_t at = 0; at < WH_COUNT_OF(sections); at++)
			is_section |= strcmp(key, sections[at]->name) == 0;
		for (size_t at = 0; at < WH_COUNT_OF(headings); at++)
			is_heading |= strcmp(key, headings[at]) == 0;
		if (is_section && !json_is_array(value) && !json_is_null(value))
			return wh_entry_refuse(import, "\"%s\" must be an array", key);
		if (!is_section && !is_heading)
			wh_entry_warn(import, "\"%s\" is not known, and is ignored", key);
		has_section |= is_section;
	}
	return has_section ||
	       wh_entry_refuse(import, "these are not definitions, which are an object with arrays "
				       "such as \"users\" and \"queues\"");
}

static bool plan_section(struct wh_import *import, const struct wh_section *section,
			 const json_t *entries)
{
	bool is_well = true;

	if (section->is_global && import->only_vhost != NULL && json_array_size(entries) > 0)
		return (section == &wh_section_topic_permissions ? wh_entry_cannot_enforce
								 : wh_entry_warn)(
			import, "\"%s\" is skipped in an import into one virtual host",
			section->name);
	import->section = section->name;
	for (import->index = 0; is_well && import->index < json_array_size(entries);
	     import->index++) {
		import->entry = json_object();
		is_well = wh_entry_read(import, section, json_array_get(entries, import->index)) &&
			  section->plan(import);
		json_decref(import->entry);
	}
	import->section = NULL;
	import->entry = NULL;
	return is_well;
}

static bool plan_all(struct wh_import *import, json_t *documents)
{
	json_t *document;

	json_object_foreach(documents, import->file, document) {
		if (!check_outline(import, document) ||
		    (import->only_vhost != NULL && !wh_plan_vhost_headings(import, document)))
			return false;
	}
	for (size_t at = 0; at < WH_COUNT_OF(sections); at++) {
		json_object_foreach(documents, import->file, document) {
			import->is_own_export =
				wh_json_is(json_object_get(document, "product_name"), "wirehare");
			if (!plan_section(import, sections[at],
					  json_object_get(document, sections[at]->name)))
				return false;
		}
	}
	import->file = "";
	return true;
}

/* Names as many of them as the text has room for. */
static bool check_enforceable(struct wh_import *import)
{
	size_t count = json_array_size(import->unenforceable), named = 0, used = 0;
	char list[WH_RESULT_TEXT_BYTES - ADVICE_BYTES];

	if (count == 0)
		return true;
	for (; named < count; named++) {
		const char *text = json_string_value(json_array_get(import->unenforceable, named));

		if (named > 0 && used + strlen("; ") + strlen(text) >= sizeof(list))
			break;
		used += (size_t)snprintf(list + used, sizeof(list) - used, "%s%s",
					 named > 0 ? "; " : "", text);
	}
	wh_result_fail(import->result, WH_INVALID,
		       "%s%s. Nothing is imported, as leaving that out (%zu in all) could lose "
		       "messages or lift a restriction. To import the rest, give "
		       "--skip-unenforceable, or ?skip_unenforceable=true over HTTP, or set "
		       "definitions.skip_unenforceable",
		       list, named < count ? "; and more" : "", count);
	return false;
}

static bool has_room(struct wh_import *import, enum wh_kind kind, const char *what,
		     json_int_t limit)
{
	json_int_t present = json_integer_value(json_object_get(import->status, what));

	if (import->added[kind] == 0 || present + (json_int_t)import->added[kind] <= limit)
		return true;
	wh_result_fail(import->result, WH_REFUSED,
		       "%zu new %s and the %lld that there are would exceed the limit of %lld",
		       import->added[kind], what, present, limit);
	return false;
}

static bool check_limits(struct wh_import *import)
{
	return has_room(import, WH_KIND_QUEUE, "queues",
			json_integer_value(json_object_get(import->status, "queues_limit"))) &&
	       has_room(import, WH_KIND_VHOST, "vhosts", WH_VHOSTS_MAX) &&
	       has_room(import, WH_KIND_USER, "users", WH_USERS_MAX) &&
	       has_room(import, WH_KIND_EXCHANGE, "exchanges", WH_EXCHANGES_MAX) &&
	       has_room(import, WH_KIND_BINDING, "bindings", WH_BINDINGS_MAX);
}

/* Only what no check foresees ends here: memory has run out, a client got in between, or a policy's
 * pattern takes too many steps for a name. */
static bool break_off(struct wh_import *import, enum wh_outcome outcome, const char *why)
{
	wh_result_fail(import->result, outcome == WH_UNAVAILABLE ? outcome : WH_REFUSED,
		       "the import stopped part of the way, and can be repeated: %s", why);
	return false;
}

static bool carry_out(struct wh_import *import)
{
	const char *vhost;
	json_t *steps;

	for (size_t at = 0; at < json_array_size(import->commands); at++) {
		struct wh_result done = wh_desk_call(
			import->desk, json_incref(json_array_get(import->commands, at)));
		bool is_well =
			wh_result_is_good(&done) || break_off(import, done.outcome, done.text);

		wh_result_free(&done);
		if (!is_well)
			return false;
	}
	json_object_foreach(import->declarations, vhost, steps) {
		struct wh_error error;

		if (!wh_import_declare(import->desk, vhost, steps, &error))
			return break_off(import, WH_REFUSED, error.text);
	}
	return true;
}

json_t *wh_import_documents(struct wh_desk *desk, struct wh_import_options options,
			    json_t *documents, struct wh_result *result)
{
	struct wh_import *import = calloc(1, sizeof(*import));
	json_t *warnings = NULL;

	*result = (struct wh_result){ WH_DONE };
	if (import == NULL) {
		wh_result_fail(result, WH_UNAVAILABLE, "out of memory");
		return NULL;
	}
	import->desk = desk;
	import->result = result;
	import->only_vhost = options.vhost != NULL ? wh_json_text(wh_text(options.vhost)) : NULL;
	import->skips_unenforceable = options.skips_unenforceable;
	import->unenforceable = json_array();
	import->warnings = json_array();
	import->commands = json_array();
	import->declarations = json_object();
	for (size_t kind = 0; kind < WH_KINDS; kind++)
		import->known[kind] = json_object();

	if (survey_all(import) && plan_all(import, documents) && check_enforceable(import) &&
	    check_limits(import) && carry_out(import))
		warnings = json_incref(import->warnings);

	for (size_t kind = 0; kind < WH_KINDS; kind++)
		json_decref(import->known[kind]);
	json_decref(import->declarations);
	json_decref(import->commands);
	json_decref(import->warnings);
	json_decref(import->unenforceable);
	json_decref(import->status);
	json_decref(import->only_vhost);
	free(import);
	return warnings;
}

json_t *wh_definitions_import(struct wh_desk *desk, struct wh_import_options options,
			      const json_t *document, struct wh_result *result)
{
	json_t *documents = json_pack("{sO?}", "", document);
	json_t *warnings = wh_import_documents(desk, options, documents, result);

	json_decref(documents);
	return warnings;
}
