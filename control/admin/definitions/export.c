/* An export is made of listings. It is sorted, so that two of them can be compared. */
#include <stdlib.h>

#include "control/admin/definitions/private.h"
#include "control/admin/lookup.h"
#include "control/core/control.h"

/* Constant. */
struct listing {
	const char *section, *command; /* without a command, it is empty */
	bool is_global;
	const char *const *columns;
	/* Returns whether to keep the row. `queues` is the set of those that were kept. */
	bool (*adapt)(json_t *row, json_t *queues);
};

/* Owner: the sort. */
struct sorted_row {
	char *text;
	json_t *row;
};

json_t *wh_definitions_list(struct wh_desk *desk, const char *command, const char *vhost,
			    const char *const *columns, struct wh_result *result)
{
	const char *filter = strcmp(command, "list_vhosts") == 0 ? "name" : "vhost";
	json_t *names = json_array();

	for (; *columns != NULL; columns++)
		json_array_append_new(names, json_string(*columns));

	json_t *rows = wh_lookup_rows(
		desk,
		json_pack("{ss so so*}", "command", command, "columns", names, filter,
			  vhost != NULL ? wh_json_text(wh_text(vhost)) : NULL),
		result);

	if (rows == NULL && wh_result_is_good(result))
		wh_result_fail(result, WH_UNAVAILABLE, "out of memory");
	return rows;
}

static void rename_field(json_t *row, const char *from, const char *to)
{
	json_object_set(row, to, json_object_get(row, from));
	json_object_del(row, from);
}

static bool adapt_user(json_t *row, json_t *queues)
{
	(void)queues;
	rename_field(row, "user", "name");
	return true;
}

/* RabbitMQ reads them from "metadata". */
static bool adapt_vhost(json_t *row, json_t *queues)
{
	json_t *metadata = json_copy(row);

	(void)queues;
	json_object_del(metadata, "name");
	if (!wh_row_flag(row, "protected_from_deletion"))
		json_object_del(metadata, "protected_from_deletion");
	json_object_del(row, "protected_from_deletion");
	json_object_del(row, "default_queue_type");
	return json_object_set_new(row, "metadata", metadata) == 0;
}

/* RabbitMQ ignores "passes-over". It is written wherever an import could guess it wrong. */
static bool adapt_policy(json_t *row, json_t *queues)
{
	json_t *guess = wh_definitions_passed_over(json_object_get(row, "definition"));

	(void)queues;
	if (json_array_size(guess) + json_array_size(json_object_get(row, "passes-over")) == 0)
		json_object_del(row, "passes-over");
	json_decref(guess);
	return true;
}

/* Takes the value. */
static void make_parameter(json_t *row, const char *component, json_t *value)
{
	json_t *parameter =
		json_pack("{sO sO ss so}", "vhost", json_object_get(row, "vhost"), "name",
			  json_object_get(row, "name"), "component", component, "value", value);

	json_object_clear(row);
	json_object_update_new(row, parameter);
}

/* RabbitMQ refuses a field that it does not know within a parameter's value, but not beside it. */
static bool adapt_operator_policy(json_t *row, json_t *queues)
{
	adapt_policy(row, queues);

	json_t *value = json_copy(row), *passed = json_incref(json_object_get(row, "passes-over"));

	json_object_del(value, "vhost");
	json_object_del(value, "name");
	json_object_del(value, "passes-over");
	make_parameter(row, "operator_policy", value);
	json_object_set_new(row, "passes-over", passed);
	return true;
}

static bool adapt_vhost_limits(json_t *row, json_t *queues)
{
	json_t *limits = json_object_get(row, "limits");

	(void)queues;
	if (json_object_size(limits) == 0)
		return false;
	rename_field(row, "name", "vhost");
	json_object_set_new(row, "name", json_string("limits"));
	make_parameter(row, "vhost-limits", json_incref(limits));
	return true;
}

static bool is_named_by_broker(const json_t *row)
{
	struct wh_bytes name = wh_json_bytes(json_object_get(row, "name"));

	return name.size == 0 || wh_bytes_start_with(name, wh_text("amq."));
}

static bool adapt_exchange(json_t *row, json_t *queues)
{
	(void)queues;
	return !is_named_by_broker(row);
}

/* The text that stands for a queue in the set of those that are exported. */
static char *queue_key(const json_t *row, const char *field)
{
	json_t *pair =
		json_pack("[OO]", json_object_get(row, "vhost"), json_object_get(row, field));
	char *key = json_dumps(pair, JSON_COMPACT);

	json_decref(pair);
	return key;
}

static bool adapt_queue(json_t *row, json_t *queues)
{
	json_t *arguments = json_object_get(row, "arguments");

	if (json_is_true(json_object_get(row, "exclusive")) || is_named_by_broker(row))
		return false;

	char *key = queue_key(row, "name");

	json_object_set_new(queues, key, json_true());
	free(key);
	json_object_del(row, "exclusive");
	/* Or else the default type of the broker that imports it would decide. */
	if (json_object_get(arguments, "x-queue-type") == NULL)
		json_object_set_new(arguments, "x-queue-type", json_string("classic"));
	return true;
}

static bool adapt_binding(json_t *row, json_t *queues)
{
	rename_field(row, "source_name", "source");
	rename_field(row, "destination_name", "destination");
	rename_field(row, "destination_kind", "destination_type");
	if (wh_json_is(json_object_get(row, "source"), ""))
		return false;
	if (!wh_json_is(json_object_get(row, "destination_type"), "queue"))
		return true;

	char *key = queue_key(row, "destination");
	bool is_kept = json_object_get(queues, key) != NULL;

	free(key);
	return is_kept;
}

#define VHOST_COLUMNS \
	WH_NAMES("name", "description", "tags", "default_queue_type", "protected_from_deletion")
#define POLICY_COLUMNS \
	WH_NAMES("vhost", "name", "pattern", "apply-to", "passes-over", "definition", "priority")

static const struct listing listings[] = {
	{ "users", "list_users", true,
	  WH_NAMES("user", "password_hash", "hashing_algorithm", "tags", "limits"), adapt_user },
	{ "vhosts", "list_vhosts", true, VHOST_COLUMNS, adapt_vhost },
	{ "permissions", "list_permissions", true,
	  WH_NAMES("vhost", "user", "configure", "write", "read") },
	{ "topic_permissions", "list_topic_permissions", true,
	  WH_NAMES("vhost", "user", "exchange", "write", "read") },
	{ "parameters", "list_operator_policies", false, POLICY_COLUMNS, adapt_operator_policy },
	{ "parameters", "list_vhosts", false, WH_NAMES("name", "limits"), adapt_vhost_limits },
	{ "global_parameters", NULL, true },
	{ "policies", "list_policies", false, POLICY_COLUMNS, adapt_policy },
	{ "queues", "list_queues", false,
	  WH_NAMES("vhost", "name", "durable", "auto_delete", "exclusive", "arguments"),
	  adapt_queue },
	{ "exchanges", "list_exchanges", false,
	  WH_NAMES("vhost", "name", "type", "durable", "auto_delete", "internal", "arguments"),
	  adapt_exchange },
	{ "bindings", "list_bindings", false,
	  WH_NAMES("vhost", "source_name", "destination_name", "destination_kind", "routing_key",
		   "arguments"),
	  adapt_binding },
};

static int by_text(const void *a, const void *b)
{
	return strcmp(((const struct sorted_row *)a)->text, ((const struct sorted_row *)b)->text);
}

/* Takes the rows. NULL if there are none, or if memory has run out. */
static json_t *entries_of(const struct listing *listing, json_t *rows, bool of_one_vhost,
			  json_t *queues)
{
	struct sorted_row *sorted = calloc(json_array_size(rows) + 1, sizeof(*sorted));
	bool is_well = rows != NULL && sorted != NULL;
	size_t count = 0;

	for (size_t at = 0; is_well && at < json_array_size(rows); at++) {
		json_t *row = json_array_get(rows, at);
		/* Before it is adapted, its names come first. */
		char *text = json_dumps(row, JSON_COMPACT);

		is_well = text != NULL;
		if (is_well && (listing->adapt == NULL || listing->adapt(row, queues)))
			sorted[count++] = (struct sorted_row){ text, row };
		else
			free(text);
	}

	json_t *entries = is_well ? json_array() : NULL;

	if (is_well)
		qsort(sorted, count, sizeof(*sorted), by_text);
	for (size_t at = 0; at < count; at++) {
		if (of_one_vhost)
			json_object_del(sorted[at].row, "vhost");
		json_array_append(entries, sorted[at].row);
		free(sorted[at].text);
	}
	free(sorted);
	json_decref(rows);
	return entries;
}

/* Takes the entries. A section may be made of several listings. */
static bool add_entries(json_t *document, const char *section, json_t *entries)
{
	json_t *present = json_object_get(document, section);

	if (present == NULL)
		return json_object_set_new(document, section, entries) == 0;

	bool is_added = json_array_extend(present, entries) == 0;

	json_decref(entries);
	return is_added;
}

/* As in RabbitMQ, the export of one virtual host has its metadata among the headings. */
static void add_metadata(struct wh_desk *desk, const char *vhost, json_t *document,
			 struct wh_result *result)
{
	json_t *rows = wh_definitions_list(desk, "list_vhosts", vhost, VHOST_COLUMNS, result);
	json_t *row = json_array_get(rows, 0);

	if (row != NULL && adapt_vhost(row, NULL))
		json_object_set(document, "metadata", json_object_get(row, "metadata"));
	json_decref(rows);
}

json_t *wh_definitions_export(struct wh_desk *desk, const char *vhost, struct wh_result *result)
{
	/* Tools refuse a document that names no version of RabbitMQ. */
	json_t *document = json_pack(
		"{ss ss ss ss ss}", "rabbit_version", WH_RABBITMQ_VERSION, "rabbitmq_version",
		WH_RABBITMQ_VERSION, "product_name", "wirehare", "product_version", WH_VERSION,
		"rabbitmq_definition_format", vhost != NULL ? "single_virtual_host" : "cluster");
	json_t *queues = json_object();

	*result = (struct wh_result){ WH_DONE };
	if (vhost != NULL)
		add_metadata(desk, vhost, document, result);
	for (size_t at = 0; at < WH_COUNT_OF(listings) && wh_result_is_good(result); at++) {
		const struct listing *listing = &listings[at];

		if (listing->is_global && vhost != NULL)
			continue;

		json_t *rows = listing->command == NULL
				       ? json_array()
				       : wh_definitions_list(desk, listing->command, vhost,
							     listing->columns, result);

		if (!add_entries(document, listing->section,
				 entries_of(listing, rows, vhost != NULL, queues)) &&
		    wh_result_is_good(result))
			wh_result_fail(result, WH_UNAVAILABLE, "out of memory");
	}
	json_decref(queues);
	if (wh_result_is_good(result))
		return document;
	json_decref(document);
	return NULL;
}
