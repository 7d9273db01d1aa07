/* The handlers for bindings. A binding has no name, so a URL gives its two ends and a "properties
 * key". That is the form-encoded routing key, followed by a tilde and a hash of the arguments if
 * there are any. With no routing key and no arguments it is a tilde alone. */
#include <ctype.h>

#include "control/mgmt/http/handlers.h"
#include "dataplane/lib/namemap.h"

/* The segments of /api/bindings/VHOST/e/SOURCE/KIND/DESTINATION/KEY. */
enum {
	SOURCE = 4,
	KIND,
	DESTINATION,
	KEY
};

static void add_encoded(struct wh_buffer *out, struct wh_bytes text, bool is_form)
{
	static const char hex[] = "0123456789ABCDEF";

	for (size_t at = 0; at < text.size; at++) {
		uint8_t byte = text.data[at];

		if (isalnum(byte) || byte == '.' || byte == '_' || byte == '-' ||
		    (byte == '~' && !is_form))
			wh_buffer_byte(out, byte);
		else if (byte == ' ' && is_form)
			wh_buffer_byte(out, '+');
		else
			wh_buffer_add(
				out,
				wh_bytes_of((char[]){ '%', hex[byte >> 4], hex[byte & 0xf] }, 3));
	}
}

/* The hash ignores the order of entries and the width of integers, since JSON keeps neither. Tools
 * store it, so it must not change between versions. */
static uint64_t hash_of(struct wh_bytes table)
{
	struct wh_reader entries = wh_reader_of(table);
	struct wh_table_entry entry;
	uint64_t sum = 0;

	while (wh_table_next(&entries, &entry)) {
		uint8_t number[sizeof(uint64_t)];

		if (wh_value_is_integer(entry.value)) {
			wh_put_be64(number, (uint64_t)wh_value_integer(entry.value));
			entry.value = (struct wh_value){ WH_VALUE_SIGNED,
							 wh_bytes_of(number, sizeof(number)) };
		}
		sum += wh_hash(wh_hash(entry.value.kind, entry.name), entry.value.bytes);
	}
	return sum;
}

static void add_suffix(struct wh_buffer *out, struct wh_bytes routing_key,
		       struct wh_bytes arguments)
{
	if (routing_key.size == 0 || arguments.size > 0)
		wh_buffer_byte(out, '~');
	if (arguments.size > 0)
		wh_buffer_integer(out, (int64_t)(hash_of(arguments) >> 16));
}

static void add_key(struct wh_buffer *out, struct wh_bytes routing_key, struct wh_bytes arguments)
{
	add_encoded(out, routing_key, true);
	add_suffix(out, routing_key, arguments);
}

/* Whether form-decoding the text gives the routing key. Many tools put the routing key in the URL
 * as it is, so any byte but a plus or an escape stands for itself. */
static bool decodes_to(struct wh_bytes text, struct wh_bytes routing_key)
{
	size_t length = 0;

	for (size_t at = 0; at < text.size; at++) {
		int escaped =
			text.size - at >= 3 ? wh_http_unescape((const char *)&text.data[at]) : -1;
		int byte = text.data[at] == '+' ? ' ' : text.data[at];

		if (escaped >= 0) {
			byte = escaped;
			at += 2;
		}
		if (length == routing_key.size || routing_key.data[length++] != byte)
			return false;
	}
	return length == routing_key.size;
}

static void write_key(struct wh_buffer *out, const struct wh_http_cell *cell)
{
	wh_buffer_byte(out, '"');
	add_key(out, cell->values[0].bytes, cell->values[1].bytes);
	wh_buffer_text(out, "\",");
}

static const struct wh_http_field fields[] = {
	{ "source", { "source_name" } },
	{ "vhost" },
	{ "destination", { "destination_name" } },
	{ "destination_type", { "destination_kind" } },
	{ "routing_key" },
	{ "arguments" },
	{ "properties_key", { "routing_key", "arguments" }, write_key },
	{ 0 },
};

static const struct wh_http_resource bindings = {
	.command = "list_bindings",
	.fields = fields,
	.order = { "vhost", "source_name", "destination_name", "routing_key" },
	.name = "destination_name",
	.may_see = wh_http_may_use,
	.owner = "vhost",
};

void wh_http_list_bindings(struct wh_http_request *request)
{
	WH_HTTP_LIST(request, &bindings, request->vhost);
}

void wh_http_list_source_bindings(struct wh_http_request *request)
{
	struct wh_bytes source = wh_http_exchange_name(request->segments[3]);

	WH_HTTP_LIST(request, &bindings, request->vhost, .parameters = { { "source", source } });
}

static struct wh_http_listing listing_to(const struct wh_http_request *request, bool is_queue,
					 struct wh_bytes name)
{
	return (struct wh_http_listing){
		&bindings,
		request->vhost,
		.parameters = { { "destination", is_queue ? name : wh_http_exchange_name(name) } },
		.filter = { "destination_kind" },
		.wanted = wh_text(is_queue ? "queue" : "exchange"),
	};
}

void wh_http_list_destination_bindings(struct wh_http_request *request)
{
	bool is_queue = wh_bytes_equal(request->segments[1], wh_text("queues"));
	struct wh_http_listing listing = listing_to(request, is_queue, request->segments[3]);

	wh_http_list(request, &listing);
}

static bool is_to_queue(const struct wh_http_request *request)
{
	return wh_bytes_equal(request->segments[KIND], wh_text("q"));
}

static bool check_kind(struct wh_http_request *request)
{
	return is_to_queue(request) || wh_bytes_equal(request->segments[KIND], wh_text("e")) ||
	       wh_http_not_found(request);
}

static struct wh_http_listing listing_between(const struct wh_http_request *request)
{
	struct wh_http_listing listing =
		listing_to(request, is_to_queue(request), request->segments[DESTINATION]);

	listing.parameters[1].name = "source";
	listing.parameters[1].value = wh_http_exchange_name(request->segments[SOURCE]);
	return listing;
}

void wh_http_list_pair_bindings(struct wh_http_request *request)
{
	struct wh_http_listing listing = listing_between(request);

	if (check_kind(request))
		wh_http_list(request, &listing);
}

/* Whether the URL names the binding with this destination kind, routing key and arguments. */
static bool is_named(const struct wh_http_request *request, const struct wh_value *values)
{
	struct wh_bytes key = request->segments[KEY];
	struct wh_buffer suffix = { 0 };

	add_suffix(&suffix, values[1].bytes, values[2].bytes);

	size_t length = key.size - WH_MIN(suffix.size, key.size);
	bool fits = !suffix.failed &&
		    (suffix.size > 0
			     ? wh_bytes_equal(wh_bytes_from(key, length), wh_buffer_bytes(&suffix))
			     : !wh_bytes_equal(key, wh_text("~"))) &&
		    decodes_to(wh_bytes_of(key.data, length), values[1].bytes) &&
		    wh_bytes_equal(values[0].bytes, listing_between(request).wanted);

	wh_buffer_free(&suffix);
	return fits;
}

static bool keep_named(const struct wh_http_cell *cell)
{
	return is_named(cell->request, cell->values);
}

void wh_http_show_binding(struct wh_http_request *request)
{
	struct wh_http_listing listing = listing_between(request);

	listing.filter[1] = "routing_key";
	listing.filter[2] = "arguments";
	listing.keep = keep_named;
	listing.is_single = true;
	if (check_kind(request))
		wh_http_list(request, &listing);
}

static struct wh_method method_of(const struct wh_http_request *request, enum wh_method_id to_queue,
				  enum wh_method_id to_exchange)
{
	struct wh_http_listing ends = listing_between(request);

	return (struct wh_method){ is_to_queue(request) ? to_queue : to_exchange,
				   .queue = ends.parameters[0].value,
				   .destination = ends.parameters[0].value,
				   .exchange = ends.parameters[1].value,
				   .routing_key = wh_text("") };
}

void wh_http_bind(struct wh_http_request *request)
{
	struct wh_method method = method_of(request, WH_QUEUE_BIND, WH_EXCHANGE_BIND);
	struct wh_buffer arguments = { 0 }, key = { 0 };

	if (!check_kind(request) ||
	    !wh_http_read_text(request, "routing_key", &method.routing_key) ||
	    !wh_http_read_table(request, request->document, "arguments", &arguments))
		return;
	method.arguments = wh_buffer_bytes(&arguments);
	if (wh_http_send(request, method, MHD_HTTP_CREATED)) {
		add_key(&key, method.routing_key, method.arguments);
		add_encoded(&request->location, request->segments[DESTINATION], false);
		wh_buffer_byte(&request->location, '/');
		add_encoded(&request->location, wh_buffer_bytes(&key), false);
		request->location.failed |= key.failed;
	}
	wh_buffer_free(&key);
	wh_buffer_free(&arguments);
}

void wh_http_unbind(struct wh_http_request *request)
{
	struct wh_method method = method_of(request, WH_QUEUE_UNBIND, WH_EXCHANGE_UNBIND);
	struct wh_value row[WH_COLUMNS_MAX];
	struct wh_result result;
	bool found = false;

	if (!check_kind(request))
		return;

	json_t *command = wh_http_columns(wh_http_vhost_command(request, "list_bindings"),
					  "destination_kind routing_key arguments");

	wh_http_with(wh_http_with(command, "source", method.exchange), "destination",
		     method.destination);
	if (!wh_http_call(request, command, &result))
		return;
	for (struct wh_reader rows = wh_result_rows(&result);
	     !found && wh_result_next(&result, &rows, row);)
		found = is_named(request, row);
	if (found) {
		method.routing_key = row[1].bytes;
		method.arguments = row[2].bytes;
		wh_http_send(request, method, MHD_HTTP_NO_CONTENT);
	} else {
		wh_http_not_found(request);
	}
	wh_result_free(&result);
}
