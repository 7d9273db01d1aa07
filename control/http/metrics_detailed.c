/* GET /metrics/detailed?family=F&vhost=V, where either may repeat. It names queues, and costs a
 * visit to each, so it needs a login. */
#include <microhttpd.h>

#include "control/http/exposition.h"
#include "control/http/metrics.h"

#define PREFIX "rabbitmq_detailed_queue_"

enum {
	VHOST,
	NAME,
	FIRST_FIGURE
};

/* Constant. The families are RabbitMQ's. */
static const struct series {
	const char *family, *name, *column, *help;
} all_series[] = {
	{ "queue_coarse_metrics", PREFIX "messages_ready", "messages_ready",
	  "Messages that wait for a consumer" },
	{ "queue_coarse_metrics", PREFIX "messages_unacked", "messages_unacknowledged",
	  "Messages that are delivered and not yet acknowledged" },
	{ "queue_coarse_metrics", PREFIX "messages", "messages",
	  "Ready and unacknowledged messages" },
	{ "queue_consumer_count", PREFIX "consumers", "consumers", "Consumers" },
	{ "queue_metrics", PREFIX "messages_bytes", "message_bytes",
	  "The size of ready and unacknowledged messages" },
	{ "queue_metrics", PREFIX "messages_ready_bytes", "message_bytes_ready",
	  "The size of ready messages" },
	{ "queue_metrics", PREFIX "messages_unacked_bytes", "message_bytes_unacknowledged",
	  "The size of unacknowledged messages" },
	{ "queue_delivery_metrics", "wirehare_queue_messages_published_total", "published",
	  "Messages that entered the queue" },
	{ "queue_delivery_metrics", "wirehare_queue_messages_delivered_total", "delivered",
	  "Deliveries of every kind" },
	{ "queue_delivery_metrics", PREFIX "messages_redelivered_total", "redelivered",
	  "Deliveries of a message that was delivered before" },
	{ "queue_delivery_metrics", PREFIX "messages_acked_total", "acknowledged",
	  "Messages acknowledged by consumers" },
};

static bool asks_for(const struct wh_http_request *request, const char *name, struct wh_bytes value)
{
	for (size_t at = 0; at < request->parameter_count; at++) {
		if (wh_bytes_equal(request->parameters[at].name, wh_text(name)) &&
		    wh_bytes_equal(request->parameters[at].value, value))
			return true;
	}
	return false;
}

static bool is_wanted(const struct wh_http_request *request, const struct series *series)
{
	/* RabbitMQ has the consumers in both families. */
	return asks_for(request, "family", wh_text(series->family)) ||
	       (strcmp(series->column, "consumers") == 0 &&
		asks_for(request, "family", wh_text("queue_metrics")));
}

static void expose_series(struct wh_http_request *request, const struct series *series,
			  const struct wh_result *queues, size_t column)
{
	bool is_narrowed = wh_http_query(request, "vhost").data != NULL;
	struct wh_reader rows = wh_result_rows(queues);
	struct wh_value values[WH_COLUMNS_MAX];
	struct wh_buffer *out = &request->out;

	wh_expose_family(out, series->name, series->help);
	while (wh_result_next(queues, &rows, values)) {
		if (!wh_http_may_watch(request, values[VHOST].bytes) ||
		    (is_narrowed && !asks_for(request, "vhost", values[VHOST].bytes)))
			continue;
		wh_expose_name(out, series->name);
		wh_expose_label(out, "vhost", values[VHOST].bytes);
		wh_expose_label(out, "queue", values[NAME].bytes);
		wh_expose_integer(out, wh_value_integer(values[column]));
	}
}

static void expose_queues(struct wh_http_request *request)
{
	const struct series *wanted[WH_COUNT_OF(all_series)];
	size_t count = 0;

	for (size_t at = 0; at < WH_COUNT_OF(all_series); at++) {
		if (is_wanted(request, &all_series[at]))
			wanted[count++] = &all_series[at];
	}
	if (count == 0)
		return;

	json_t *columns = json_pack("[ss]", "vhost", "name");

	for (size_t at = 0; at < count; at++)
		json_array_append_new(columns, json_string(wanted[at]->column));

	struct wh_result queues = wh_desk_call(
		request->desk, json_pack("{ssso}", "command", "list_queues", "columns", columns));

	if (wh_result_is_good(&queues)) {
		for (size_t at = 0; at < count; at++)
			expose_series(request, wanted[at], &queues, FIRST_FIGURE + at);
	} else {
		wh_http_fail_as(request, &queues);
	}
	wh_result_free(&queues);
}

void wh_metrics_detailed(struct wh_http_request *request)
{
	json_t *status = wh_desk_status(request->desk);

	if (status == NULL) {
		wh_http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the broker is stopping");
		return;
	}
	request->content_type = WH_EXPOSITION_TYPE;
	wh_metrics_identify(&request->out, status, "detailed");
	json_decref(status);
	expose_queues(request);
}
