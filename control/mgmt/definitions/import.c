/* The course of an import: see what the broker has, plan each entry, and carry out the plan. */
#include <stdio.h>
#include <stdlib.h>

#include "control/meta/exchange.h"
#include "control/meta/queue.h"
#include "control/meta/user.h"
#include "control/mgmt/account.h"
#include "control/mgmt/definitions/private.h"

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

/* Whatever else has been said of the entry at hand may have come of a want of room. */
static bool has_had_room(struct wh_import *import)
{
	return (!import->lacks_room && !import->steps.failed &&
		!wh_inventory_has_failed(&import->inventory)) ||
	       wh_result_lack_room(import->result);
}

static void note_present(struct wh_import *import, enum wh_kind kind, json_t *row,
			 const char *column)
{
	json_t *vhost = json_object_get(row, "vhost"),
	       *name = json_incref(json_object_get(row, column));

	json_object_del(row, column);
	if (kind == WH_KIND_VHOST && import->any_vhost == NULL)
		import->any_vhost = json_incref(name);
	if (kind == WH_KIND_POLICY || kind == WH_KIND_OPERATOR_POLICY)
		wh_import_note_policy(import, kind, vhost, wh_json_bytes(name));
	else
		wh_import_note(import, kind, vhost, wh_json_bytes(name), row);
	json_array_clear(import->found);
	json_decref(name);
}

static bool survey(struct wh_import *import, enum wh_kind kind, const char *command,
		   const char *const *columns)
{
	const char *vhost = kind > WH_KIND_USER ? json_string_value(import->only_vhost) : NULL;
	struct wh_result *result = import->result;
	struct wh_value values[WH_COLUMNS_MAX];

	*result = wh_definitions_list(import->desk, command, vhost, columns);
	for (struct wh_reader rows = wh_result_rows(result);
	     wh_result_next(result, &rows, values);) {
		json_t *row = wh_result_row_json(result, values);

		note_present(import, kind, row, columns[0]);
		json_decref(row);
	}
	wh_result_free(result);
	return wh_result_is_good(result) && has_had_room(import);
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

static bool check_text(struct wh_import *import, const struct wh_document *document)
{
	const struct wh_outline *outline = &document->outline;

	import->entry_cost = WH_MAX(import->entry_cost, outline->part_cost);
	if (outline->fault == WH_JSON_LACKS_ROOM)
		return wh_result_lack_room(import->result);
	return outline->fault == WH_JSON_SOUND || wh_entry_refuse(import, "%s", outline->why);
}

static bool check_outline(struct wh_import *import, struct wh_document *document)
{
	bool has_section = false;
	const char *key;
	json_t *place;

	json_object_foreach(document->members, key, place) {
		struct wh_bytes part = wh_document_part(document, key);
		bool is_section = false, is_heading = false;

		for (size_t at = 0; at < WH_COUNT_OF(sections); at++)
			is_section |= strcmp(key, sections[at]->name) == 0;
		for (size_t at = 0; at < WH_COUNT_OF(headings); at++)
			is_heading |= strcmp(key, headings[at]) == 0;
		if (is_section && !wh_outline_is_array(part) &&
		    !wh_bytes_equal(part, wh_text("null")))
			return wh_entry_refuse(import, "\"%s\" must be an array", key);
		if (!is_section && !wh_outline_check(&document->outline, part))
			return check_text(import, document);
		if (!is_section && !is_heading)
			wh_entry_warn(import, "\"%s\" is not known, and is ignored", key);
		has_section |= is_section;
	}
	return has_section ||
	       wh_entry_refuse(import, "these are not definitions, which are an object with arrays "
				       "such as \"users\" and \"queues\"");
}

/* The caller owns it. NULL if there is none. */
static json_t *heading_of(struct wh_document *document, const char *key)
{
	struct wh_bytes part = wh_document_part(document, key);

	return part.size > 0 ? wh_outline_parse(&document->outline, part) : NULL;
}

static bool plan_headings(struct wh_import *import, struct wh_document *document)
{
	json_t *both = json_pack("{so* so*}", "limits", heading_of(document, "limits"), "metadata",
				 heading_of(document, "metadata"));
	bool is_well = check_text(import, document) && wh_plan_vhost_headings(import, both);

	json_decref(both);
	return has_had_room(import) && is_well;
}

static bool plan_entry(struct wh_import *import, const struct wh_section *section, json_t *original)
{
	import->section = section->name;
	import->entry = json_object();

	bool is_well = wh_entry_read(import, section, original) && section->plan(import);

	json_decref(import->entry);
	json_array_clear(import->found);
	import->section = NULL;
	import->entry = NULL;
	return has_had_room(import) && is_well;
}

static bool plan_section(struct wh_import *import, const struct wh_section *section,
			 struct wh_document *document)
{
	struct wh_bytes left = wh_document_part(document, section->name), item = { 0 };
	bool is_skipped = section->is_global && import->only_vhost != NULL, is_well = true;

	for (import->index = 0; is_well && wh_outline_next(&document->outline, &left, &item);
	     import->index++) {
		json_t *original = wh_outline_parse(&document->outline, item);

		is_well = original == NULL || is_skipped || plan_entry(import, section, original);
		json_decref(original);
	}
	if (is_skipped && import->index > 0)
		(section == &wh_section_topic_permissions ? wh_entry_cannot_enforce
							  : wh_entry_warn)(
			import, "\"%s\" is skipped in an import into one virtual host",
			section->name);
	return is_well && check_text(import, document);
}

static void turn_to(struct wh_import *import, struct wh_document *document)
{
	json_t *product = heading_of(document, "product_name");

	import->file = document->path != NULL ? document->path : "";
	import->is_own_export = wh_json_is(product, "wirehare");
	json_decref(product);
}

static bool plan_all(struct wh_import *import, struct wh_document *documents, size_t count)
{
	for (struct wh_document *document = documents; document < documents + count; document++) {
		turn_to(import, document);
		if (!check_text(import, document) || !check_outline(import, document) ||
		    (import->only_vhost != NULL && !plan_headings(import, document)))
			return false;
	}
	for (size_t at = 0; at < WH_COUNT_OF(sections); at++) {
		for (size_t file = 0; file < count; file++) {
			turn_to(import, &documents[file]);
			if (!plan_section(import, sections[at], &documents[file]))
				return false;
		}
	}
	import->file = "";
	wh_import_sum_up_warnings(import);
	return has_had_room(import);
}

/* Names as many of them as the text has room for. */
static bool check_enforceable(struct wh_import *import)
{
	size_t count = import->unenforceable_count, named = 0, used = 0;
	char list[WH_RESULT_TEXT_BYTES - ADVICE_BYTES];

	if (count == 0)
		return true;
	for (; named < json_array_size(import->unenforceable); named++) {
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

/* What cannot possibly fit is refused before anything changes. The true cost, on every core, shows
 * only as things are declared. */
static bool may_fit(struct wh_import *import)
{
	size_t least = import->added[WH_KIND_QUEUE] * sizeof(struct wh_queue) +
		       import->added[WH_KIND_EXCHANGE] * sizeof(struct wh_exchange) +
		       import->added[WH_KIND_BINDING] * sizeof(struct wh_binding);
	size_t share =
		(size_t)json_integer_value(json_object_get(import->status, "memory_limit")) / 2;

	if (least > share)
		wh_result_fail(import->result, WH_REFUSED,
			       "these queues, exchanges and bindings need more than the %zu MiB "
			       "that topology may take of the memory budget",
			       share / WH_MIB);
	return least <= share;
}

static bool check_limits(struct wh_import *import)
{
	return has_room(import, WH_KIND_QUEUE, "queues",
			json_integer_value(json_object_get(import->status, "queues_limit"))) &&
	       has_room(import, WH_KIND_VHOST, "vhosts", WH_VHOSTS_MAX) &&
	       has_room(import, WH_KIND_USER, "users", WH_USERS_MAX) &&
	       has_room(import, WH_KIND_EXCHANGE, "exchanges", WH_EXCHANGES_MAX) &&
	       has_room(import, WH_KIND_BINDING, "bindings", WH_BINDINGS_MAX) && may_fit(import);
}

/* Only what no check foresees ends here: memory has run out, a client got in between, or a policy's
 * pattern takes too many steps for a name. */
static bool break_off(struct wh_import *import, enum wh_outcome outcome, const char *why)
{
	wh_result_fail(import->result, outcome == WH_UNAVAILABLE ? outcome : WH_REFUSED,
		       "the import stopped part of the way, and can be repeated: %s", why);
	return false;
}

/* Commands come first, then each virtual host's declarations, and all in the order of the plan. */
static int by_vhost(const void *first, const void *second)
{
	const struct wh_step *a = first, *b = second;

	if (a->vhost != b->vhost)
		return a->vhost < b->vhost ? -1 : 1;
	return (a->value > b->value) - (a->value < b->value);
}

static bool run_command(struct wh_import *import, const struct wh_step *step)
{
	struct wh_result done =
		wh_desk_call(import->desk, wh_inventory_load(&import->inventory, step->value));

	wh_result_free(&done);
	return wh_result_is_good(&done) || break_off(import, done.outcome, done.text);
}

static bool carry_out(struct wh_import *import)
{
	struct wh_step *steps = (struct wh_step *)(void *)import->steps.data;
	size_t count = import->steps.size / sizeof(*steps), at = 0;
	struct wh_error error;

	if (count == 0)
		return true;
	/* qsort takes a copy of what it sorts. */
	if (!wh_account_borrow(import->steps.size))
		return wh_result_lack_room(import->result);
	qsort(steps, count, sizeof(*steps), by_vhost);
	for (; at < count && steps[at].vhost == 0; at++) {
		if (!run_command(import, &steps[at]))
			return false;
	}
	for (size_t end = at; at < count; at = end) {
		while (end < count && steps[end].vhost == steps[at].vhost)
			end++;
		if (!wh_import_declare(import, &steps[at], end - at, &error))
			return break_off(import, WH_REFUSED, error.text);
	}
	return true;
}

json_t *wh_import_documents(struct wh_desk *desk, struct wh_import_options options,
			    struct wh_document *documents, size_t count, struct wh_result *result)
{
	struct wh_import *import = calloc(1, sizeof(*import));
	json_t *warnings = NULL;

	*result = (struct wh_result){ WH_DONE };
	if (import == NULL) {
		wh_result_lack_room(result);
		return NULL;
	}
	import->desk = desk;
	import->result = result;
	import->only_vhost = options.vhost != NULL ? wh_json_text(wh_text(options.vhost)) : NULL;
	import->skips_unenforceable = options.skips_unenforceable;
	import->unenforceable = json_array();
	import->warnings = json_array();
	import->remark_counts = json_object();
	import->found = json_array();

	if (survey_all(import) && plan_all(import, documents, count) && check_enforceable(import) &&
	    check_limits(import) && carry_out(import))
		warnings = json_incref(import->warnings);

	wh_inventory_free(&import->inventory);
	wh_buffer_free(&import->steps);
	json_decref(import->found);
	json_decref(import->remark_counts);
	json_decref(import->warnings);
	json_decref(import->unenforceable);
	json_decref(import->status);
	json_decref(import->first_vhost);
	json_decref(import->any_vhost);
	json_decref(import->only_vhost);
	free(import);
	return warnings;
}

json_t *wh_definitions_import(struct wh_desk *desk, struct wh_import_options options,
			      struct wh_bytes text, struct wh_result *result)
{
	struct wh_document document = { .outline.allows_duplicates = options.allows_duplicates };

	/* The import reports a fault in the outline as it does any other. */
	wh_document_open(&document, text);

	json_t *warnings = wh_import_documents(desk, options, &document, 1, result);

	wh_document_free(&document);
	return warnings;
}
