/* Plans the import of exchanges, queues and bindings, with the checks of their declarations. */
#include "control/meta/arguments.h"
#include "control/mgmt/client.h"
#include "control/mgmt/definitions/private.h"
#include "dataplane/amqp/frame.h"

/* Describes an exchange that every virtual host has, even a planned one. NULL for other names. */
static json_t *standard_exchange(struct wh_bytes name)
{
	/* The last one is an internal exchange. */
	static const char *const standard[][2] = {
		{ "amq.direct", "direct" }, { "amq.fanout", "fanout" },
		{ "amq.topic", "topic" },   { "amq.headers", "headers" },
		{ "amq.match", "headers" }, { "amq.rabbitmq.trace", "topic" },
	};

	for (size_t at = 0; at < WH_COUNT_OF(standard); at++) {
		if (wh_bytes_equal(name, wh_text(standard[at][0])))
			return json_pack("{ss sb sb}", "type", standard[at][1], "durable", true,
					 "internal", at == WH_COUNT_OF(standard) - 1);
	}
	return NULL;
}

bool wh_import_method(enum wh_method_id id, const json_t *entry,
		      uint8_t table[WH_ARGUMENTS_BYTES_MAX], struct wh_method *method)
{
	struct wh_writer writer = wh_writer_of(table, WH_ARGUMENTS_BYTES_MAX);
	bool is_binding = wh_is_binding(id);
	struct wh_bytes target = wh_json_get_bytes(entry, is_binding ? "destination" : "name");

	wh_json_to_table(&writer, json_object_get(entry, "arguments"));
	*method = (struct wh_method){
		.id = id,
		.virtual_host = wh_json_get_bytes(entry, "vhost"),
		.queue = target,
		.destination = target,
		.exchange = is_binding ? wh_json_get_bytes(entry, "source") : target,
		.routing_key = wh_json_get_bytes(entry, "routing_key"),
		.type = wh_json_get_bytes(entry, "type"),
		.durable = wh_json_get_bool(entry, "durable"),
		.auto_delete = wh_json_get_bool(entry, "auto_delete"),
		.internal = wh_json_get_bool(entry, "internal"),
		.arguments = wh_written(&writer),
	};
	return !writer.failed;
}

/* Returns an error's text without the name of its reply code. */
static const char *details(const struct wh_error *error)
{
	return error->text + strlen(wh_reply_name(error->code)) + strlen(" - ");
}

/* The limits on the size and depth of arguments depend on the settings. So arguments that may
 * exceed the lowest limits are tried out, in a passive declaration with the longest names. */
static bool probe_arguments(struct wh_import *import, struct wh_bytes arguments)
{
	uint8_t filler[WH_SHORTSTR_MAX];
	struct wh_error error;
	struct wh_mgmt_client *client =
		wh_mgmt_client_open(import->rpc, NULL, wh_json_bytes(import->any_vhost), &error);
	struct wh_method trial = { WH_EXCHANGE_DECLARE,
				   .exchange = wh_bytes_of(filler, sizeof(filler)),
				   .type = wh_bytes_of(filler, sizeof(filler)),
				   .arguments = arguments, .passive = true };

	memset(filler, 'x', sizeof(filler));

	bool fits = client == NULL || wh_mgmt_client_call(client, &trial, NULL, &error) ||
		    error.code == WH_NOT_FOUND;

	wh_mgmt_client_close(client);
	return fits || wh_entry_reject(import, "the broker does not take its arguments: %s",
				       details(&error));
}

static bool read_method(struct wh_import *import, enum wh_method_id id, struct wh_method *method)
{
	if (!wh_import_method(id, import->entry, import->tables[0], method))
		return wh_entry_reject(import,
				       "\"arguments\" must fit %zu KiB, lie at most %d deep, and "
				       "have keys of at most %d bytes",
				       WH_ARGUMENTS_BYTES_MAX / WH_KIB, WH_TABLE_DEPTH_MAX,
				       WH_SHORTSTR_MAX);
	return (wh_table_depth(method->arguments) <= WH_TABLE_DEPTH_MIN &&
		method->arguments.size + WH_PLAIN_METHOD_FRAME_MAX <= WH_FRAME_MAX_LOWEST) ||
	       probe_arguments(import, method->arguments);
}

static bool read_declaration(struct wh_import *import, enum wh_method_id id,
			     struct wh_method *method)
{
	struct wh_bytes name = wh_entry_bytes(import, "name");

	if (!read_method(import, id, method))
		return false;
	/* The broker strips line breaks, so it would declare another name than the one checked. */
	if (memchr(name.data, '\n', name.size) != NULL ||
	    memchr(name.data, '\r', name.size) != NULL)
		return wh_entry_reject(import, "a name cannot have a line break");
	return true;
}

static json_t *find(struct wh_import *import, enum wh_import_kind kind, const char *field)
{
	struct wh_bytes name = wh_entry_bytes(import, field);
	json_t *standard = kind == WH_KIND_EXCHANGE ? standard_exchange(name) : NULL;

	if (standard != NULL && json_array_append_new(import->found, standard) == 0)
		return standard;
	return wh_import_find(import, kind, wh_entry_get(import, "vhost"), name);
}

static void define(struct wh_import *import, enum wh_import_kind kind, json_t *what)
{
	wh_import_define(import, kind, wh_entry_get(import, "vhost"),
			 wh_entry_bytes(import, "name"), what);
}

/* A queue named amq.* belonged to one connection, and such an exchange to the broker or a plugin.
 * RabbitMQ imports neither. */
static bool skip_reserved(struct wh_import *import, enum wh_import_kind kind)
{
	define(import, kind, json_false());
	return wh_entry_warn(import, "skipped: names that start with 'amq.' are reserved");
}

/* This is more than a warning: messages for a skipped queue would be confirmed and then dropped. */
static bool cannot_make_queue(struct wh_import *import, const char *why)
{
	define(import, WH_KIND_QUEUE, json_false());
	return wh_entry_cannot_enforce(import, "%s", why);
}

static bool is_reserved(struct wh_bytes name)
{
	return wh_bytes_start_with(name, wh_text("amq."));
}

/* As in RabbitMQ, an existing queue or exchange is left as it is. Warns if the entry differs. */
static bool compare(struct wh_import *import, const struct wh_method *wanted,
		    const json_t *existing)
{
	bool is_queue = wanted->id == WH_QUEUE_DECLARE;
	struct wh_method current;
	struct wh_error error;
	const char *difference = NULL;

	if (!wh_import_method(wanted->id, existing, import->tables[1], &current))
		difference = "its arguments";
	else if (!is_queue && !wh_bytes_equal(wanted->type, current.type))
		difference = "its type";
	else if (wanted->durable != current.durable)
		difference = "\"durable\"";
	else if (wanted->auto_delete != current.auto_delete)
		difference = "\"auto_delete\"";
	else if (wanted->internal != current.internal)
		difference = "\"internal\"";
	else if (is_queue ? !wh_meta_queue_args_match(wanted, current.arguments, &error)
			  : !wh_exchange_args_match(wanted, current.arguments, &error))
		return wh_entry_warn(import, "left as it is: %s", details(&error));
	return difference == NULL ||
	       wh_entry_warn(import, "left as it is: the one that exists differs in %s",
			     difference);
}

/* Returns WH_EXCHANGE_DEFAULT for a type that this broker does not have. */
static enum wh_exchange_type type_of(const json_t *exchange)
{
	const json_t *name = json_object_get(exchange, "type");
	enum wh_exchange_type type = 0;

	if (wh_json_is(name, WH_DELAYED_TYPE))
		name = json_object_get(json_object_get(exchange, "arguments"), "x-delayed-type");
	while (type < WH_EXCHANGE_DEFAULT && !wh_json_is(name, wh_exchange_type_name(type, false)))
		type++;
	return type;
}

static bool plan_exchange(struct wh_import *import)
{
	const json_t *existing = find(import, WH_KIND_EXCHANGE, "name");
	struct wh_exchange_args args;
	struct wh_method method;
	struct wh_error error;

	if (!read_declaration(import, WH_EXCHANGE_DECLARE, &method))
		return false;
	if (method.exchange.size == 0)
		return true;
	if (json_is_object(existing))
		return compare(import, &method, existing);
	if (is_reserved(method.exchange))
		return skip_reserved(import, WH_KIND_EXCHANGE);
	if (type_of(import->entry) == WH_EXCHANGE_DEFAULT) {
		define(import, WH_KIND_EXCHANGE, json_false());
		return wh_entry_cannot_enforce(import, "there are no exchanges of type '%.*s'",
					       WH_BYTES_ARGS(method.type));
	}
	if (!wh_exchange_args_parse(&method, &args, &error))
		return wh_entry_reject(import, "%s", details(&error));
	return wh_entry_plan_declaration(import, WH_KIND_EXCHANGE, method.id);
}

const struct wh_section wh_section_exchanges = {
	"exchanges", false, plan_exchange,
	WH_FIELDS({ "name", WH_FIELD_NAME, true }, { "vhost", WH_FIELD_VHOST },
		  { "type", WH_FIELD_NAME, true }, { "durable", WH_FIELD_DEFAULT_TRUE },
		  { "auto_delete", WH_FIELD_DEFAULT_FALSE }, { "internal", WH_FIELD_DEFAULT_FALSE },
		  { "arguments", WH_FIELD_OBJECT })
};

/* Returns NULL if that is classic, or does not apply to the entry. */
static json_t *default_type_of(struct wh_import *import)
{
	const json_t *vhost =
		wh_import_find(import, WH_KIND_VHOST, NULL, wh_entry_bytes(import, "vhost"));
	struct wh_method declare = {
		.durable = json_is_true(wh_entry_get(import, "durable")),
		.auto_delete = json_is_true(wh_entry_get(import, "auto_delete")),
		.arguments = wh_text(""),
	};
	json_t *type = json_object_get(vhost, "default_queue_type");

	return wh_meta_queue_takes_default_type(&declare) && !wh_json_is(type, "classic") ? type
											  : NULL;
}

/* rabbitmqctl exports a queue's type in a field of its own, in some versions as a module's name. */
static void resolve_type(struct wh_import *import)
{
	json_t *arguments = wh_entry_get(import, "arguments");
	const char *type = json_string_value(wh_entry_get(import, "type"));

	if (type != NULL && json_object_get(arguments, "x-queue-type") == NULL) {
		if (strstr(type, "quorum") != NULL)
			json_object_set_new(arguments, "x-queue-type", json_string("quorum"));
		else if (strstr(type, "stream") != NULL)
			json_object_set_new(arguments, "x-queue-type", json_string("stream"));
		else if (strstr(type, "classic") != NULL)
			json_object_set_new(arguments, "x-queue-type", json_string("classic"));
	}
	if (json_object_get(arguments, "x-queue-type") == NULL)
		json_object_set(arguments, "x-queue-type", default_type_of(import));
}

static bool plan_queue(struct wh_import *import)
{
	const json_t *existing = find(import, WH_KIND_QUEUE, "name");
	struct wh_meta_queue_args arguments;
	struct wh_method method;
	struct wh_error error;

	resolve_type(import);
	if (!read_declaration(import, WH_QUEUE_DECLARE, &method))
		return false;
	if (method.queue.size == 0)
		return wh_entry_reject(import, "\"name\" is empty");
	if (wh_json_get_bool(existing, "exclusive"))
		return cannot_make_queue(import, "a connection has an exclusive one of that name");
	if (!wh_meta_queue_args_parse(&method, &arguments, &error))
		return wh_entry_reject(import, "%s", details(&error));
	if (json_is_object(existing))
		return compare(import, &method, existing);
	if (is_reserved(method.queue))
		return skip_reserved(import, WH_KIND_QUEUE);
	if (arguments.quorum && json_object_get(import->status, "cluster") == NULL)
		wh_entry_warn(import, "it is not replicated, since this broker is in no cluster");
	return wh_entry_plan_declaration(import, WH_KIND_QUEUE, method.id);
}

const struct wh_section wh_section_queues = {
	"queues", false, plan_queue,
	WH_FIELDS({ "name", WH_FIELD_NAME, true }, { "vhost", WH_FIELD_VHOST },
		  { "type", WH_FIELD_TEXT }, { "durable", WH_FIELD_DEFAULT_TRUE },
		  { "auto_delete", WH_FIELD_DEFAULT_FALSE }, { "arguments", WH_FIELD_OBJECT })
};

static bool plan_binding(struct wh_import *import)
{
	bool to_queue = wh_json_is(wh_entry_get(import, "destination_type"), "queue");
	struct wh_method method;
	struct wh_error error;
	uint32_t weight;

	if (!to_queue && !wh_json_is(wh_entry_get(import, "destination_type"), "exchange"))
		return wh_entry_reject(import, "\"destination_type\" must be queue or exchange");
	if (!read_method(import, to_queue ? WH_QUEUE_BIND : WH_EXCHANGE_BIND, &method))
		return false;
	if (method.exchange.size == 0)
		return (to_queue && wh_bytes_equal(method.routing_key, method.queue)) ||
		       wh_entry_reject(import, "nothing can be bound to the default exchange");

	const json_t *source = find(import, WH_KIND_EXCHANGE, "source");
	const json_t *destination =
		find(import, to_queue ? WH_KIND_QUEUE : WH_KIND_EXCHANGE, "destination");

	if (method.destination.size == 0 ||
	    (to_queue && destination == NULL && !is_reserved(method.queue)))
		return wh_entry_reject(
			import, "its destination is neither in the definitions nor on the broker");
	if ((source == NULL && is_reserved(method.exchange)) ||
	    (destination == NULL && is_reserved(method.destination)))
		return wh_entry_warn(import, "skipped: names that start with 'amq.' are reserved");
	/* Real exports have such bindings, so the file is not invalid for having one. */
	if (source == NULL || destination == NULL)
		return wh_entry_cannot_enforce(
			import,
			"its %s is neither in the definitions nor on the broker. "
			"rabbitmqctl exports no internal exchanges; the HTTP API does",
			source == NULL ? "source" : "destination");
	if (wh_json_get_bool(destination, "exclusive"))
		return wh_entry_cannot_enforce(import,
					       "its destination is a connection's exclusive queue");
	if (json_is_false(source) || json_is_false(destination))
		return wh_entry_warn(import, "skipped, as its %s is",
				     json_is_false(source) ? "source" : "destination");
	if (!wh_binding_args_parse(&method, type_of(source), &weight, &error))
		return wh_entry_reject(import, "%s", details(&error));
	return wh_entry_plan_declaration(import, WH_KIND_BINDING, method.id);
}

const struct wh_section wh_section_bindings = {
	"bindings", false, plan_binding,
	WH_FIELDS({ "source", WH_FIELD_NAME, true }, { "destination", WH_FIELD_NAME, true },
		  { "vhost", WH_FIELD_VHOST }, { "destination_type", WH_FIELD_TEXT, true },
		  { "routing_key", WH_FIELD_NAME }, { "arguments", WH_FIELD_OBJECT })
};
