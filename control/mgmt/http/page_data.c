/* GET /page/data?view=consumers|connections&vhost=V&queue=Q, where each parameter is optional.
 *
 *     { "user": "ann", "status": {...}, "queues": LISTING,
 *       "consumers": LISTING or "connections": LISTING,     for that view
 *       "selected": LISTING, "holders": LISTING,            that queue in full, and its consumers
 *       "explanation": {...} }                              see queue_tools/explain.h
 *
 * A LISTING is { "columns": [names], "rows": [[values], ...] }. A row omits its trailing zeros,
 * which are most of an idle queue's row. Strings are escaped as escape.h says, so that the page can
 * ask for any queue by its name. */

#include "control/mgmt/http/broker_calls.h"
#include "control/mgmt/http/escape.h"
#include "control/mgmt/http/page.h"
#include "control/mgmt/queue_tools/explain.h"

struct listing {
	const char *command;
	const char *name_parameter; /* the command's parameter that names one queue */
	/* Is called with each row's first column. */
	bool (*may_watch)(const struct wh_http_request *request, struct wh_bytes owner);
	const char *columns[WH_COLUMNS_MAX];
};

static const struct listing queues = {
	.command = "list_queues",
	.may_watch = wh_http_may_watch,
	.columns = { "vhost", "name", "consumers", "messages_ready", "messages_unacknowledged",
		     "publish_rate", "deliver_rate", "ack_rate", "oldest_ms", "messages_delayed" },
};

static const struct listing queue_in_full = {
	.command = "list_queues",
	.name_parameter = "name",
	.may_watch = wh_http_may_watch,
	.columns = { "vhost", "type", "durable", "auto_delete", "exclusive", "arguments", "policy",
		     "effective_policy_definition", "core", "message_bytes", "published",
		     "delivered", "acknowledged", "redelivered", "idle_ms", "wait_histogram",
		     "ack_histogram" },
};

static const struct listing consumers = {
	.command = "list_consumers",
	.name_parameter = "queue",
	.may_watch = wh_http_may_watch,
	.columns = { "vhost", "queue_name", "consumer_tag", "channel_pid", "channel_number", "user",
		     "peer_host", "peer_port", "ack_required", "active", "prefetch_count",
		     "messages_unacknowledged" },
};

static const struct listing connections = {
	.command = "list_connections",
	.may_watch = wh_http_may_watch_user,
	.columns = { "user", "pid", "vhost", "peer_host", "peer_port", "client_properties", "state",
		     "ssl_protocol", "connected_at", "channels", "core", "rtt_us", "recv_oct",
		     "send_oct" },
};

/* The status fields that every user sees, and those that need the monitoring tag. */
static const char *const public_fields[] = { "version",         "cluster_name", "memory_alarm",
					     "disk_free_alarm", "disk_failing", NULL };
static const char *const monitored_fields[] = { "uptime_ms",    "connections", "memory_used",
						"memory_limit", "disk_used",   "disk_free",
						"nic_link_up",  "threads",     NULL };

static bool is_zero(struct wh_value value)
{
	return value.kind == WH_VALUE_FLOAT
		       ? wh_value_real(value) == 0
		       : wh_value_is_integer(value) && wh_value_integer(value) == 0;
}

static void write_cell(struct wh_buffer *out, const char *column, struct wh_value value)
{
	struct wh_escape_buffer buffer;

	/* Client properties can be large, and the page wants only the client's name. */
	if (value.kind == WH_VALUE_TABLE && strcmp(column, "client_properties") == 0) {
		struct wh_value name = wh_table_find(value.bytes, "connection_name");

		value = name.kind == WH_VALUE_STRING ? name : wh_table_find(value.bytes, "product");
		if (value.kind != WH_VALUE_STRING)
			value = (struct wh_value){ WH_VALUE_STRING, wh_text("") };
	}
	if (value.kind == WH_VALUE_STRING)
		wh_jsonw_string(out, wh_escape_name(&buffer, value.bytes));
	else if (value.kind == WH_VALUE_FLOAT)
		wh_jsonw_rate(out, wh_value_real(value));
	else
		wh_jsonw_value(out, value);
}

static void write_rows(struct wh_http_request *request, const struct listing *listing,
		       const struct wh_result *result)
{
	struct wh_buffer *out = &request->out;

	WH_FOR_EACH_ROW(values, result) {
		size_t count = result->column_count;

		if (!listing->may_watch(request, values[0].bytes))
			continue;
		while (count > 1 && is_zero(values[count - 1]))
			count--;
		wh_jsonw_open(out, '[');
		for (size_t at = 0; at < count; at++)
			write_cell(out, listing->columns[at], values[at]);
		wh_jsonw_close(out, ']');
	}
}

/* Returns false, having set an error response, if the command failed. */
static bool write_listing(struct wh_http_request *request, const char *key,
			  const struct listing *listing, bool of_one_queue)
{
	json_t *command = wh_http_command(listing->command);
	struct wh_buffer *out = &request->out;

	wh_jsonw_open(wh_jsonw_key(out, key), '{');
	wh_http_column_list(command, listing->columns);
	wh_jsonw_tree(wh_jsonw_key(out, "columns"), json_object_get(command, "columns"));
	if (of_one_queue) {
		wh_http_with(command, "vhost", wh_http_query(request, "vhost"));
		wh_http_with(command, listing->name_parameter, wh_http_query(request, "queue"));
	}

	struct wh_result result = wh_mgmt_rpc_call(request->rpc, command);
	bool is_answered = wh_result_ok(&result) || result.outcome == WH_MISSING;

	wh_jsonw_open(wh_jsonw_key(out, "rows"), '[');
	if (wh_result_ok(&result))
		write_rows(request, listing, &result);
	wh_jsonw_close(out, ']');
	wh_jsonw_close(out, '}');
	if (!is_answered)
		wh_http_fail_as(request, &result);
	wh_result_free(&result);
	return is_answered;
}

static void write_fields(struct wh_buffer *out, const json_t *status, const char *const *names)
{
	for (; *names != NULL; names++) {
		if (json_object_get(status, *names) != NULL)
			wh_jsonw_tree(wh_jsonw_key(out, *names), json_object_get(status, *names));
	}
}

/* The problems can name addresses, so they need the monitoring tag. */
static void write_cluster(struct wh_http_request *request, const json_t *cluster)
{
	struct wh_buffer *out = &request->out;

	if (cluster == NULL)
		return;
	wh_jsonw_open(wh_jsonw_key(out, "cluster"), '{');
	write_fields(out, cluster,
		     WH_NAMES("node", "role", "copies", "min_copies", "too_few_copies"));
	if ((request->user.access & WH_HTTP_MONITORING) != 0)
		write_fields(out, cluster, WH_NAMES("nodes", "problems"));
	wh_jsonw_close(out, '}');
}

static bool write_status(struct wh_http_request *request)
{
	json_t *status = wh_http_status(request);
	struct wh_buffer *out = &request->out;

	if (status == NULL)
		return false;
	wh_jsonw_open(wh_jsonw_key(out, "status"), '{');
	write_fields(out, status, public_fields);
	if ((request->user.access & WH_HTTP_MONITORING) != 0)
		write_fields(out, status, monitored_fields);
	write_cluster(request, json_object_get(status, "cluster"));
	wh_jsonw_close(out, '}');
	json_decref(status);
	return true;
}

static bool write_view(struct wh_http_request *request)
{
	struct wh_bytes view = wh_http_query(request, "view");

	if (wh_bytes_equal(view, wh_text("consumers")))
		return write_listing(request, "consumers", &consumers, false);
	if (wh_bytes_equal(view, wh_text("connections")))
		return write_listing(request, "connections", &connections, false);
	return true;
}

static json_t *query_string(const struct wh_http_request *request, const char *name)
{
	struct wh_bytes value = wh_http_query(request, name);

	return json_stringn_nocheck((const char *)value.data, value.size);
}

static void write_explanation(struct wh_http_request *request)
{
	if (!wh_http_may_watch(request, wh_http_query(request, "vhost")))
		return;

	struct wh_queue_address queue = { request->rpc, query_string(request, "vhost"),
					  query_string(request, "queue") };
	struct wh_result result;
	json_t *explanation = wh_explain(queue, &result);

	if (explanation != NULL)
		wh_jsonw_tree(wh_jsonw_key(&request->out, "explanation"), explanation);
	json_decref(explanation);
	json_decref(queue.vhost);
	json_decref(queue.name);
}

static bool write_selection(struct wh_http_request *request)
{
	if (wh_http_query(request, "vhost").data == NULL ||
	    wh_http_query(request, "queue").data == NULL)
		return true;
	write_explanation(request);
	return write_listing(request, "selected", &queue_in_full, true) &&
	       write_listing(request, "holders", &consumers, true);
}

void wh_page_data(struct wh_http_request *request)
{
	struct wh_buffer *out = &request->out;

	wh_jsonw_open(out, '{');
	wh_jsonw_string(wh_jsonw_key(out, "user"), wh_text(request->user.name));
	if (write_status(request) && write_listing(request, "queues", &queues, false) &&
	    write_view(request) && write_selection(request))
		wh_jsonw_close(out, '}');
}
