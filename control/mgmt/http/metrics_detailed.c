/* GET /metrics/detailed?family=F&vhost=V, where either may repeat. It needs a login, because it
 * names queues and virtual hosts and must visit each. The text is generated as it is sent. */
#include <stdio.h>
#include <stdlib.h>

#include "control/mgmt/http/broker_calls.h"
#include "control/mgmt/http/exposition.h"
#include "control/mgmt/http/metrics.h"

#define PREFIX "rabbitmq_detailed_queue_"

#define VHOST_FAMILY "vhost_metrics"
#define POSITION_FAMILY "stream_consumer_metrics"

#define LABELS_MAX 3

enum subject {
	QUEUES,
	VHOSTS,
	POSITIONS,
	SUBJECTS
};

/* A row starts with the columns that become labels, of which the first is the virtual host. */
static const struct {
	const char *command;
	size_t label_count;
	const char *labels[LABELS_MAX], *columns[LABELS_MAX];
} subjects[SUBJECTS] = {
	[QUEUES] = { "list_queues", 2, { "vhost", "queue" }, { "vhost", "name" } },
	[VHOSTS] = { "list_vhosts", 1, { "vhost" }, { "name" } },
	[POSITIONS] = { "list_stream_positions",
			3,
			{ "vhost", "queue", "name" },
			{ "vhost", "queue_name", "name" } },
};

/* The families are RabbitMQ's, except for the last three. Constant. */
static const struct series {
	const char *family, *name, *column, *help;
	enum {
		COUNT,
		MILLISECONDS,
		BY_REASON,
		HISTOGRAM,
		BLOCK_REASON
	} kind;
} all_series[] = {
	{ "queue_coarse_metrics", PREFIX "messages_ready", "messages_ready",
	  "Messages that wait for a consumer" },
	{ "queue_coarse_metrics", PREFIX "messages_unacked", "messages_unacknowledged",
	  "Messages that are delivered and not yet acknowledged" },
	{ "queue_coarse_metrics", PREFIX "messages", "messages",
	  "Ready, unacknowledged and delayed messages, and dead letters yet to leave" },
	{ "queue_consumer_count", PREFIX "consumers", "consumers", "Consumers" },
	{ "queue_metrics", PREFIX "messages_bytes", "message_bytes",
	  "The size of ready and unacknowledged messages" },
	{ "queue_metrics", PREFIX "messages_ready_bytes", "message_bytes_ready",
	  "The size of ready messages" },
	{ "queue_metrics", PREFIX "messages_unacked_bytes", "message_bytes_unacknowledged",
	  "The size of unacknowledged messages" },
	{ "queue_metrics", "wirehare_queue_messages_delayed", "messages_delayed",
	  "Messages that are held back until a time" },
	{ "queue_metrics", "wirehare_queue_messages_dlx", "messages_dlx",
	  "Dead letters that have not reached their queues yet" },
	{ "queue_metrics", "wirehare_queue_oldest_message_age_seconds", "oldest_ms",
	  "The age of the oldest ready message", MILLISECONDS },
	{ "queue_delivery_metrics", "wirehare_queue_messages_published_total", "published",
	  "Messages that entered the queue" },
	{ "queue_delivery_metrics", "wirehare_queue_messages_delivered_total", "delivered",
	  "Deliveries of every kind" },
	{ "queue_delivery_metrics", PREFIX "messages_redelivered_total", "redelivered",
	  "Deliveries of a message that was delivered before" },
	{ "queue_delivery_metrics", PREFIX "messages_acked_total", "acknowledged",
	  "Messages acknowledged by consumers" },
	{ "queue_delivery_metrics", "wirehare_queue_messages_dead_lettered_total", "dead_lettered",
	  "Messages given up to a dead-letter exchange", BY_REASON },
	{ "queue_delivery_metrics", "wirehare_queue_messages_dropped_total", "dropped",
	  "Messages given up for good", BY_REASON },
	{ POSITION_FAMILY, "wirehare_stream_position_lag", "lag",
	  "Messages that a named consumer has yet to acknowledge" },
	{ POSITION_FAMILY, "wirehare_stream_position_overtaken_total", "overtaken",
	  "Messages that retention removed before that consumer had read them" },
	{ "queue_key_metrics", "wirehare_queue_messages_parked", "messages_parked",
	  "Ready messages that wait for an earlier one with the same key" },
	{ "queue_key_metrics", "wirehare_queue_stuck_key_age_seconds", "stuck_key_ms",
	  "The longest that a key with parked messages has not moved", MILLISECONDS },
	{ "queue_key_metrics", "wirehare_queue_messages_deduplicated_total", "duplicates",
	  "Publishes dropped as duplicates" },
	{ "queue_key_metrics", "wirehare_queue_deduplication_ids_evicted_total", "dedup_evicted",
	  "Ids that were forgotten before their time" },
	{ "queue_timing_metrics", "wirehare_queue_wait_seconds", "wait_histogram",
	  "Time from entering the queue to the first delivery", HISTOGRAM },
	{ "queue_timing_metrics", "wirehare_queue_ack_seconds", "ack_histogram",
	  "Time from a delivery to its acknowledgement", HISTOGRAM },
#define STAT(column, help) { VHOST_FAMILY, "wirehare_vhost_" column, column, help },
	WH_VHOST_STATS(STAT)
#undef STAT
		{ VHOST_FAMILY, "wirehare_vhost_blocked", "blocked", WH_VHOST_BLOCKED_HELP,
		  BLOCK_REASON },
};

/* A response that is being sent. Owner: its request. */
struct scrape {
	struct wh_generator generator;
	struct wh_result listings[SUBJECTS];
	struct {
		const struct series *series;
		size_t column;
	} wanted[WH_COUNT_OF(all_series)];
	size_t count, begun;   /* how many series are wanted, and how many are begun */
	struct wh_reader rows; /* the rows that remain for the current series */
};

static enum subject subject_of(const struct series *series)
{
	if (strcmp(series->family, POSITION_FAMILY) == 0)
		return POSITIONS;
	return strcmp(series->family, VHOST_FAMILY) == 0 ? VHOSTS : QUEUES;
}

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

static void begin_sample(struct wh_buffer *out, const struct series *series, const char *suffix,
			 const struct wh_value *row)
{
	enum subject subject = subject_of(series);

	wh_buffer_text(out, series->name);
	wh_expose_name(out, suffix);
	for (size_t at = 0; at < subjects[subject].label_count; at++)
		wh_expose_label(out, subjects[subject].labels[at], row[at].bytes);
}

/* The table has each bucket's own count, not a running total, in order, and then the sum. */
static void expose_timing(struct wh_buffer *out, const struct series *series,
			  const struct wh_value *row, struct wh_bytes table)
{
	struct wh_reader reader = wh_reader_of(table);
	struct wh_table_entry bucket;
	int64_t count = 0;

	while (wh_table_next(&reader, &bucket) && !wh_bytes_equal(bucket.name, wh_text("sum_us"))) {
		char bound[32] = "+Inf";
		uint64_t bound_ms;

		if (wh_bytes_decimal(bucket.name, &bound_ms) > 0)
			snprintf(bound, sizeof(bound), "%g", (double)bound_ms / 1000);
		count += wh_value_integer(bucket.value);
		begin_sample(out, series, "_bucket", row);
		wh_expose_label(out, "le", wh_text(bound));
		wh_expose_integer(out, count);
	}
	begin_sample(out, series, "_sum", row);
	wh_expose_seconds(out, wh_value_integer(wh_table_find(table, "sum_us")));
	begin_sample(out, series, "_count", row);
	wh_expose_integer(out, count);
}

static void expose_reasons(struct wh_buffer *out, const struct series *series,
			   const struct wh_value *row, struct wh_bytes table)
{
	struct wh_reader reader = wh_reader_of(table);
	struct wh_table_entry reason;

	while (wh_table_next(&reader, &reason)) {
		begin_sample(out, series, "", row);
		wh_expose_label(out, "reason", reason.name);
		wh_expose_integer(out, wh_value_integer(reason.value));
	}
}

static void expose_value(struct wh_buffer *out, const struct series *series,
			 const struct wh_value *row, struct wh_value value)
{
	if (series->kind == HISTOGRAM || series->kind == BY_REASON) {
		(series->kind == HISTOGRAM ? expose_timing : expose_reasons)(out, series, row,
									     value.bytes);
		return;
	}
	if (series->kind == BLOCK_REASON && value.bytes.size == 0)
		return;
	begin_sample(out, series, "", row);
	if (series->kind == BLOCK_REASON) {
		wh_expose_label(out, "reason", value.bytes);
		wh_expose_integer(out, 1);
	} else if (series->kind == MILLISECONDS) {
		wh_expose_seconds(out, 1000 * wh_value_integer(value));
	} else {
		wh_expose_integer(out, wh_value_integer(value));
	}
}

static const struct wh_result *listing_of(const struct scrape *scrape, const struct series *series)
{
	return &scrape->listings[subject_of(series)];
}

static bool write_more(struct wh_generator *generator, struct wh_buffer *out)
{
	struct scrape *scrape = WH_CONTAINER_OF(generator, struct scrape, generator);
	struct wh_value row[WH_COLUMNS_MAX];

	if (scrape->rows.left.size > 0) {
		const struct series *series = scrape->wanted[scrape->begun - 1].series;

		if (wh_result_next(listing_of(scrape, series), &scrape->rows, row))
			expose_value(out, series, row,
				     row[scrape->wanted[scrape->begun - 1].column]);
		return true;
	}
	if (scrape->begun == scrape->count)
		return false;

	const struct series *next = scrape->wanted[scrape->begun++].series;

	(next->kind == HISTOGRAM ? wh_expose_histogram : wh_expose_family)(out, next->name,
									   next->help);
	scrape->rows = wh_result_rows(listing_of(scrape, next));
	return true;
}

static void destroy(struct wh_generator *generator)
{
	struct scrape *scrape = WH_CONTAINER_OF(generator, struct scrape, generator);

	for (size_t at = 0; at < SUBJECTS; at++)
		wh_result_free(&scrape->listings[at]);
	free(scrape);
}

static bool is_shown(const struct wh_value *row, const void *request)
{
	return wh_http_may_watch(request, row[0].bytes) &&
	       (wh_http_query(request, "vhost").data == NULL ||
		asks_for(request, "vhost", row[0].bytes));
}

/* Lists one subject, if any of its series is wanted. */
static bool gather(struct wh_http_request *request, struct scrape *scrape, enum subject subject)
{
	const char *columns[LABELS_MAX + WH_COUNT_OF(all_series)] = { NULL };
	struct wh_result *result = &scrape->listings[subject];
	size_t column = subjects[subject].label_count, before = scrape->count;

	memcpy(columns, subjects[subject].columns, sizeof(subjects[subject].columns));
	for (size_t at = 0; at < WH_COUNT_OF(all_series); at++) {
		const struct series *series = &all_series[at];

		if (subject_of(series) != subject || !is_wanted(request, series))
			continue;
		scrape->wanted[scrape->count].series = series;
		scrape->wanted[scrape->count++].column = column;
		columns[column++] = series->column;
	}
	if (scrape->count == before)
		return true;

	json_t *command = wh_http_command(subjects[subject].command);

	if (!wh_http_call(request, wh_http_column_list(command, columns), result))
		return false;
	wh_result_filter(result, is_shown, request);
	return true;
}

void wh_http_detailed_metrics(struct wh_http_request *request)
{
	json_t *status = wh_mgmt_rpc_status(request->rpc);
	struct scrape *scrape = status != NULL ? calloc(1, sizeof(*scrape)) : NULL;

	if (scrape == NULL) {
		json_decref(status);
		wh_http_unavailable(request);
		return;
	}
	request->content_type = WH_EXPOSITION_TYPE;
	wh_metrics_identify(&request->out, status, "detailed");
	json_decref(status);
	scrape->generator = (struct wh_generator){ write_more, destroy };
	if (gather(request, scrape, QUEUES) && gather(request, scrape, VHOSTS) &&
	    gather(request, scrape, POSITIONS))
		request->rest = &scrape->generator;
	else
		destroy(&scrape->generator);
}
