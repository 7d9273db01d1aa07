/* Builds an export from listings. It is sorted, so that two exports can be compared. The text is
 * generated one entry at a time, as it is sent. */
#include <stdlib.h>

#include "control/core/control.h"
#include "control/mgmt/definitions/private.h"
#include "control/mgmt/json_writer.h"
#include "control/mgmt/sorted.h"

/* One listing, and how its rows become the entries of a section. Constant. */
struct listing {
	const char *section, *command; /* without a command, the section is empty */
	bool is_global;
	const char *const *columns;
	bool (*adapt)(json_t *row); /* makes the row an entry; false drops it */
	/* Filters the rows before they are sorted. `queues` has the queues that were kept. */
	bool (*keep)(const struct wh_value *row, const void *queues);
};

struct wh_result wh_definitions_list(struct wh_mgmt_rpc *rpc, const char *command,
				     const char *vhost, const char *const *columns)
{
	const char *filter = strcmp(command, "list_vhosts") == 0 ? "name" : "vhost";

	return wh_mgmt_rpc_call(rpc,
				json_pack("{ss so so*}", "command", command, "columns",
					  wh_json_array_of(columns), filter,
					  vhost != NULL ? wh_json_text(wh_text(vhost)) : NULL));
}

static void rename_field(json_t *row, const char *from, const char *to)
{
	json_object_set(row, to, json_object_get(row, from));
	json_object_del(row, from);
}

static bool adapt_user(json_t *row)
{
	rename_field(row, "user", "name");
	return true;
}

/* RabbitMQ reads a virtual host's settings from "metadata". */
static bool adapt_vhost(json_t *row)
{
	json_t *metadata = json_copy(row);

	json_object_del(metadata, "name");
	if (!wh_json_get_bool(row, "protected_from_deletion"))
		json_object_del(metadata, "protected_from_deletion");
	json_object_del(row, "protected_from_deletion");
	json_object_del(row, "default_queue_type");
	return json_object_set_new(row, "metadata", metadata) == 0;
}

/* RabbitMQ ignores "passes-over". Write it wherever our own import could otherwise guess wrong. */
static bool adapt_policy(json_t *row)
{
	json_t *guess = wh_definitions_passed_over(json_object_get(row, "definition"));

	if (json_array_size(guess) + json_array_size(json_object_get(row, "passes-over")) == 0)
		json_object_del(row, "passes-over");
	json_decref(guess);
	return true;
}

/* Turns the row into a runtime parameter. Takes ownership of the value. */
static void make_parameter(json_t *row, const char *component, json_t *value)
{
	json_t *parameter =
		json_pack("{sO sO ss so}", "vhost", json_object_get(row, "vhost"), "name",
			  json_object_get(row, "name"), "component", component, "value", value);

	json_object_clear(row);
	json_object_update_new(row, parameter);
}

/* RabbitMQ refuses a field that it does not know within a parameter's value, but not beside it. */
static bool adapt_operator_policy(json_t *row)
{
	adapt_policy(row);

	json_t *value = json_copy(row), *passed = json_incref(json_object_get(row, "passes-over"));

	json_object_del(value, "vhost");
	json_object_del(value, "name");
	json_object_del(value, "passes-over");
	make_parameter(row, "operator_policy", value);
	json_object_set_new(row, "passes-over", passed);
	return true;
}

static bool adapt_vhost_limits(json_t *row)
{
	json_t *limits = json_object_get(row, "limits");

	if (json_object_size(limits) == 0)
		return false;
	rename_field(row, "name", "vhost");
	json_object_set_new(row, "name", json_string("limits"));
	make_parameter(row, "vhost-limits", json_incref(limits));
	return true;
}

/* The passwords stay, as in RabbitMQ's exports, or no import could bring the shovel back. */
static bool adapt_shovel(json_t *row)
{
	make_parameter(row, "shovel", json_incref(json_object_get(row, "definition")));
	return true;
}

static bool is_named_by_broker(struct wh_bytes name)
{
	return name.size == 0 || wh_bytes_start_with(name, wh_text("amq."));
}

static bool adapt_exchange(json_t *row)
{
	return !is_named_by_broker(wh_json_get_bytes(row, "name"));
}

static bool adapt_queue(json_t *row)
{
	json_t *arguments = json_object_get(row, "arguments");

	json_object_del(row, "exclusive");
	/* Name the type, or the importing broker's default type would apply. */
	if (json_object_get(arguments, "x-queue-type") == NULL)
		json_object_set_new(arguments, "x-queue-type", json_string("classic"));
	return true;
}

static bool adapt_binding(json_t *row)
{
	rename_field(row, "source_name", "source");
	rename_field(row, "destination_name", "destination");
	rename_field(row, "destination_kind", "destination_type");
	return true;
}

/* Column positions in a queue's row, and in a binding's. */
enum {
	QUEUE_NAME = 1,
	QUEUE_EXCLUSIVE = 4
};
enum {
	BINDING_VHOST,
	BINDING_SOURCE,
	BINDING_DESTINATION,
	BINDING_KIND
};

static bool keeps_queue(const struct wh_value *row, const void *context)
{
	(void)context;
	return !wh_value_is_true(row[QUEUE_EXCLUSIVE]) &&
	       !is_named_by_broker(row[QUEUE_NAME].bytes);
}

static bool keeps_binding(const struct wh_value *row, const void *queues)
{
	return row[BINDING_SOURCE].bytes.size > 0 &&
	       (!wh_bytes_equal(row[BINDING_KIND].bytes, wh_text("queue")) ||
		wh_sorted_has(queues, row[BINDING_VHOST].bytes, row[BINDING_DESTINATION].bytes));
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
	{ "parameters", "list_shovels", false, WH_NAMES("vhost", "name", "definition"),
	  adapt_shovel },
	{ "global_parameters", NULL, true },
	{ "policies", "list_policies", false, POLICY_COLUMNS, adapt_policy },
	{ "queues", "list_queues", false,
	  WH_NAMES("vhost", "name", "durable", "auto_delete", "exclusive", "arguments"),
	  adapt_queue, keeps_queue },
	{ "exchanges", "list_exchanges", false,
	  WH_NAMES("vhost", "name", "type", "durable", "auto_delete", "internal", "arguments"),
	  adapt_exchange },
	{ "bindings", "list_bindings", false,
	  WH_NAMES("vhost", "source_name", "destination_name", "destination_kind", "routing_key",
		   "arguments"),
	  adapt_binding, keeps_binding },
};

/* An export that is being sent. Owner: the thread that sends it. */
struct exporter {
	struct wh_generator generator;
	bool of_one_vhost;
	json_t *header; /* the top-level fields; NULL once they are written */
	struct wh_sorted rows[WH_COUNT_OF(listings)];
	size_t listing, row; /* the position of the next entry */
	const char *section; /* the open one, which may span several listings */
};

static void destroy(struct wh_generator *generator)
{
	struct exporter *exporter = WH_CONTAINER_OF(generator, struct exporter, generator);

	for (size_t at = 0; at < WH_COUNT_OF(listings); at++)
		wh_sorted_free(&exporter->rows[at]);
	json_decref(exporter->header);
	free(exporter);
}

static bool is_left_out(const struct exporter *exporter, const struct listing *listing)
{
	return listing->is_global && exporter->of_one_vhost;
}

static void write_header(struct exporter *exporter, struct wh_buffer *out)
{
	const char *key;
	json_t *value;

	wh_jsonw_open(out, '{');
	json_object_foreach(exporter->header, key, value)
		wh_jsonw_tree(wh_jsonw_key(out, key), value);
	json_decref(exporter->header);
	exporter->header = NULL;
}

static void enter_section(struct exporter *exporter, const char *section, struct wh_buffer *out)
{
	if (exporter->section != NULL && strcmp(exporter->section, section) == 0)
		return;
	if (exporter->section != NULL)
		wh_jsonw_close(out, ']');
	wh_jsonw_open(wh_jsonw_key(out, section), '[');
	exporter->section = section;
}

static void write_entry(struct exporter *exporter, const struct listing *listing,
			struct wh_buffer *out)
{
	json_t *row = wh_sorted_json(&exporter->rows[exporter->listing], exporter->row++);
	bool is_kept = row != NULL && (listing->adapt == NULL || listing->adapt(row));

	out->failed |= row == NULL;
	if (exporter->of_one_vhost)
		json_object_del(row, "vhost");
	if (is_kept)
		wh_jsonw_tree(out, row);
	json_decref(row);
}

static bool write_more(struct wh_generator *generator, struct wh_buffer *out)
{
	struct exporter *exporter = WH_CONTAINER_OF(generator, struct exporter, generator);
	const struct listing *listing = &listings[exporter->listing];

	if (exporter->header != NULL)
		write_header(exporter, out);
	if (!is_left_out(exporter, listing))
		enter_section(exporter, listing->section, out);
	if (exporter->row < exporter->rows[exporter->listing].result.row_count) {
		write_entry(exporter, listing, out);
		return true;
	}
	exporter->row = 0;
	if (++exporter->listing < WH_COUNT_OF(listings))
		return true;
	wh_jsonw_close(out, ']');
	wh_jsonw_close(out, '}');
	return false;
}

/* As in RabbitMQ, the export of one virtual host has its metadata at the top level. */
static void add_metadata(struct wh_mgmt_rpc *rpc, const char *vhost, json_t *header,
			 struct wh_result *result)
{
	*result = wh_definitions_list(rpc, "list_vhosts", vhost, VHOST_COLUMNS);

	json_t *rows = wh_result_json(result), *row = json_array_get(rows, 0);

	if (row != NULL && adapt_vhost(row))
		json_object_set(header, "metadata", json_object_get(row, "metadata"));
	json_decref(rows);
	wh_result_free(result);
}

/* Fetches every listing before anything is written, so that a failure can still be reported. */
static bool gather(struct exporter *exporter, struct wh_mgmt_rpc *rpc, const char *vhost,
		   struct wh_result *result)
{
	const struct wh_sorted *queues = NULL;

	for (size_t at = 0; at < WH_COUNT_OF(listings) && wh_result_ok(result); at++) {
		const struct listing *listing = &listings[at];

		if (listing->command == NULL || is_left_out(exporter, listing))
			continue;
		*result = wh_definitions_list(rpc, listing->command, vhost, listing->columns);
		if (listing->keep != NULL)
			wh_result_filter(result, listing->keep, queues);
		wh_sorted_init(&exporter->rows[at], result, WH_BY_BYTES);
		if (listing->keep == keeps_queue)
			queues = &exporter->rows[at];
	}
	return wh_result_ok(result);
}

struct wh_generator *wh_definitions_export(struct wh_mgmt_rpc *rpc, const char *vhost,
					   struct wh_result *result)
{
	struct exporter *exporter = calloc(1, sizeof(*exporter));

	*result = (struct wh_result){ WH_DONE };
	if (exporter == NULL) {
		wh_result_no_memory(result);
		return NULL;
	}
	exporter->generator = (struct wh_generator){ write_more, destroy };
	exporter->of_one_vhost = vhost != NULL;
	/* Tools refuse a document that names no version of RabbitMQ. */
	exporter->header = json_pack(
		"{ss ss ss ss ss}", "rabbit_version", WH_RABBITMQ_VERSION, "rabbitmq_version",
		WH_RABBITMQ_VERSION, "product_name", "wirehare", "product_version", WH_VERSION,
		"rabbitmq_definition_format", vhost != NULL ? "single_virtual_host" : "cluster");
	if (exporter->header == NULL)
		wh_result_no_memory(result);
	else if (vhost != NULL)
		add_metadata(rpc, vhost, exporter->header, result);
	if (gather(exporter, rpc, vhost, result))
		return &exporter->generator;
	destroy(&exporter->generator);
	return NULL;
}
