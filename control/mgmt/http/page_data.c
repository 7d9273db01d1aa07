/* GET /page/data. Each parameter is optional. With none, it needs no survey and has no totals.
 *
 *     view=queues|consumers|connections     a window of that list, which these choose:
 *       sort=COLUMN reverse=true filter=TEXT exact=true in=VHOST offset=N limit=N
 *     attention=true
 *     history=SECONDS points=N
 *     vhost=V queue=Q                       the selected queue
 *
 *     { "user": "ann", "permitted": [the first virtual hosts in which she has permissions],
 *       "status": {...}, "totals": {...}, "interval_ms": the time until the next request,
 *       VIEW: LISTING with "matched", "offset" and "age_ms",
 *       "attention": {...},                 see monitor/attention.h
 *       "no_figures": why some of those are missing,
 *       "history": HISTORY, "selected_history": HISTORY,
 *       "selection": "found", "gone" or "forbidden",
 *       "selected": LISTING, "holders": LISTING,     that queue in full, and its consumers
 *       "explanation": {...} }              see queue_tools/explain.h
 *
 * A LISTING is { "total": N, "columns": [names], "rows": [[values], ...] }. A row omits its
 * trailing zeros. Strings are escaped as escape.h says, so that the page can ask for any queue by
 * its name. A HISTORY has "step_ms", "end_ms", "now_ms", and an array for each length and rate. An
 * array has the oldest point first, and null where the value is not known. */

#include "control/mgmt/http/broker_calls.h"
#include "control/mgmt/http/escape.h"
#include "control/mgmt/http/page.h"
#include "control/mgmt/http/page_rows.h"
#include "control/mgmt/http/samples.h"
#include "control/mgmt/monitor/monitor.h"
#include "control/mgmt/queue_tools/explain.h"

#define ROWS_DEFAULT 100
#define POINTS_DEFAULT 120
#define HISTORY_S_MAX (WH_SERIES_STEPS * WH_COARSE_STEP_MS / 1000)
#define PERMITTED_MAX 20

/* The selected queue is read anew for each request, which costs more for each of its consumers. */
#define INTERVAL_MS 1000
#define HOLDER_MS 2

/* Owner: the thread that runs the request. */
struct query {
	struct wh_page_query surveys;
	size_t history_s, points; /* the first is 0 for no history */
};

static const char *const queue_columns[] = { "vhost",
					     "pid",
					     "name",
					     "type",
					     "durable",
					     "auto_delete",
					     "exclusive",
					     "arguments",
					     "policy",
					     "effective_policy_definition",
					     "core",
					     "consumers",
					     "messages_ready",
					     "messages_unacknowledged",
					     "messages_delayed",
					     "message_bytes",
					     "published",
					     "delivered",
					     "acknowledged",
					     "redelivered",
					     "publish_rate",
					     "deliver_rate",
					     "ack_rate",
					     "oldest_ms",
					     "idle_ms",
					     "wait_histogram",
					     "ack_histogram",
					     NULL };

/* The status fields that every user sees, and those that need the monitoring tag. */
static const char *const public_fields[] = {
	"version", "cluster_name", "node", "memory_alarm", "disk_free_alarm", "disk_failing", NULL
};
static const char *const monitored_fields[] = {
	"uptime_ms", "connections", "memory_used",  "memory_limit", "disk_used",
	"disk_free", "link_alarm",  "bond_members", "threads",      "nic_duplicate_address",
	NULL
};

/* An absent parameter leaves the default. */
static bool read_number(struct wh_http_request *request, const char *name, size_t least,
			size_t most, size_t *number)
{
	struct wh_bytes text = wh_http_query(request, name);
	uint64_t value;

	if (text.data == NULL)
		return true;
	if (!wh_http_parse_number(text, &value) || value < least || value > most)
		return wh_http_bad_request(request, "'%s' must be a number from %zu to %zu", name,
					   least, most);
	*number = value;
	return true;
}

static bool read_text(struct wh_http_request *request, const char *name,
		      struct wh_window_text *text)
{
	return wh_window_set_text(text, wh_http_query(request, name)) ||
	       wh_http_bad_request(request, "'%s' has more than %zu bytes", name,
				   sizeof(text->data));
}

static bool read_view(struct wh_http_request *request, struct wh_page_query *query)
{
	struct wh_bytes view = wh_http_query(request, "view"),
			sort = wh_http_query(request, "sort");

	query->view = WH_SURVEY_KINDS;
	if (view.data == NULL)
		return true;
	for (size_t kind = 0; kind < WH_SURVEY_KINDS; kind++) {
		if (wh_bytes_equal(view, wh_text(wh_survey_specs[kind].name)))
			query->view = kind;
	}
	if (query->view == WH_SURVEY_KINDS)
		return wh_http_bad_request(request,
					   "'view' must be queues, consumers or connections");

	const char *const *columns = wh_survey_specs[query->view].columns;

	query->key.sort = sort.size > 0 ? 0 : WH_SURVEY_NAME;
	while (sort.size > 0 && !wh_bytes_equal(sort, wh_text(columns[query->key.sort]))) {
		if (columns[++query->key.sort] == NULL)
			return wh_http_bad_request(request, "'sort' names no column of that view");
	}
	return true;
}

static bool read_query(struct wh_http_request *request, struct query *query)
{
	struct wh_window_key *key = &query->surveys.key;

	*query = (struct query){ .points = POINTS_DEFAULT };
	query->surveys.wants_attention = wh_http_query_is_true(request, "attention");
	key->limit = ROWS_DEFAULT;
	key->is_reversed = wh_http_query_is_true(request, "reverse");
	key->is_exact = wh_http_query_is_true(request, "exact");
	/* All who may see everything share their windows. */
	if ((request->user.access & WH_HTTP_MONITORING) == 0) {
		key->rights = 1 + json_object_size(request->user.vhosts);
		wh_window_set_text(&key->user, wh_text(request->user.name));
	}
	return read_view(request, &query->surveys) && read_text(request, "filter", &key->filter) &&
	       read_text(request, "in", &key->vhost) &&
	       read_number(request, "offset", 0, UINT32_MAX, &key->offset) &&
	       read_number(request, "limit", 1, WH_WINDOW_ROWS_MAX, &key->limit) &&
	       read_number(request, "history", 1, HISTORY_S_MAX, &query->history_s) &&
	       read_number(request, "points", 2, WH_SERIES_STEPS, &query->points);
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

/* Where clients connect. The other listeners are the operator's business. */
static void write_listeners(struct wh_buffer *out, const json_t *listeners)
{
	const json_t *listener;
	size_t at;

	wh_jsonw_open(wh_jsonw_key(out, "listeners"), '[');
	json_array_foreach(listeners, at, listener) {
		if (!wh_bytes_start_with(wh_json_get_bytes(listener, "protocol"), wh_text("amqp")))
			continue;
		wh_jsonw_open(out, '{');
		write_fields(out, listener, WH_NAMES("protocol", "ip_address", "port"));
		wh_jsonw_close(out, '}');
	}
	wh_jsonw_close(out, ']');
}

static void write_status(struct wh_http_request *request, const json_t *status)
{
	struct wh_buffer *out = &request->out;

	wh_jsonw_open(wh_jsonw_key(out, "status"), '{');
	wh_jsonw_string(wh_jsonw_key(out, "instance"),
			wh_text(wh_monitor_instance(wh_monitor_of(request->rpc))));
	write_fields(out, status, public_fields);
	if ((request->user.access & WH_HTTP_MONITORING) != 0)
		write_fields(out, status, monitored_fields);
	write_listeners(out, json_object_get(status, "listeners"));
	write_cluster(request, json_object_get(status, "cluster"));
	wh_jsonw_close(out, '}');
}

/* From here on, a function that returns false has set an error response. */
static bool add_totals(struct wh_http_request *request, json_t *status)
{
	return json_object_update_new(status, wh_mgmt_rpc_fields(request->rpc, "totals")) == 0 ||
	       wh_http_unavailable(request);
}

static bool write_figures(struct wh_http_request *request, const struct query *query)
{
	bool wants_more = request->parameter_count > 0;
	bool is_live = wants_more && (request->user.access & WH_HTTP_MONITORING) != 0;
	json_t *status = wh_http_status(request);
	bool is_answered = status != NULL && (!is_live || add_totals(request, status));

	if (is_answered)
		write_status(request, status);
	if (is_answered && wants_more)
		wh_page_write_surveys(request, &query->surveys, is_live ? status : NULL);
	json_decref(status);
	return is_answered;
}

static bool write_user(struct wh_http_request *request)
{
	struct wh_bytes user = wh_text(request->user.name);
	json_t *command = wh_http_with(wh_http_command("list_permissions"), "user", user);
	struct wh_buffer *out = &request->out;
	struct wh_escape_buffer buffer;
	struct wh_result result;
	size_t count = 0;

	if (!wh_http_call(request, wh_http_columns(command, "vhost"), &result))
		return false;
	wh_jsonw_string(wh_jsonw_key(out, "user"), user);
	wh_jsonw_open(wh_jsonw_key(out, "permitted"), '[');
	WH_FOR_EACH_ROW(row, &result) {
		if (count++ < PERMITTED_MAX)
			wh_jsonw_string(out, wh_escape_name(&buffer, row[0].bytes));
	}
	wh_jsonw_close(out, ']');
	wh_result_free(&result);
	return true;
}

static void write_history(struct wh_http_request *request, const struct query *query,
			  const char *name, uint64_t queue)
{
	if (query->history_s > 0)
		wh_samples_write_charts(request, name, queue, (int64_t)query->history_s,
					(int64_t)query->points);
}

static json_t *query_string(const struct wh_http_request *request, const char *name)
{
	struct wh_bytes value = wh_http_query(request, name);

	return json_stringn_nocheck((const char *)value.data, value.size);
}

static void write_explanation(struct wh_http_request *request)
{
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

/* Lists the selected queue or its consumers. There are no rows if it is gone or forbidden. */
static bool list_selected(struct wh_http_request *request, const char *name, const char *parameter,
			  const char *const *columns, struct wh_result *result)
{
	struct wh_bytes vhost = wh_http_query(request, "vhost");

	if (!wh_http_may_watch(request, vhost))
		return true;

	json_t *command = wh_http_column_list(wh_http_command(name), columns);

	wh_http_with(command, "vhost", vhost);
	wh_http_with(command, parameter, wh_http_query(request, "queue"));
	*result = wh_mgmt_rpc_call(request->rpc, command);
	return wh_result_ok(result) || result->outcome == WH_MISSING ||
	       wh_http_fail_as(request, result);
}

static bool write_selection(struct wh_http_request *request, const struct query *query,
			    size_t *holder_count)
{
	const char *const *holder_columns = wh_survey_specs[WH_SURVEY_CONSUMERS].columns;
	struct wh_result queue = { WH_DONE }, holders = { WH_DONE };
	struct wh_bytes vhost = wh_http_query(request, "vhost");
	struct wh_buffer *out = &request->out;

	if (vhost.data == NULL || wh_http_query(request, "queue").data == NULL)
		return true;

	bool is_answered =
		list_selected(request, "list_queues", "name", queue_columns, &queue) &&
		list_selected(request, "list_consumers", "queue", holder_columns, &holders);

	if (is_answered) {
		const char *absence = wh_http_may_watch(request, vhost) ? "gone" : "forbidden";

		wh_jsonw_string(wh_jsonw_key(out, "selection"),
				wh_text(queue.row_count > 0 ? "found" : absence));
		wh_page_write_result(out, "selected", queue_columns, &queue);
		wh_page_write_result(out, "holders", holder_columns, &holders);
		WH_FOR_EACH_ROW(row, &queue) {
			write_explanation(request);
			write_history(request, query, "selected_history",
				      wh_samples_queue_id(row[1].bytes));
		}
	}
	*holder_count = holders.row_count;
	wh_result_free(&queue);
	wh_result_free(&holders);
	return is_answered;
}

void wh_page_data(struct wh_http_request *request)
{
	struct wh_buffer *out = &request->out;
	size_t holder_count = 0;
	struct query query;

	wh_jsonw_open(out, '{');
	if (!read_query(request, &query) || !write_user(request) ||
	    !write_figures(request, &query) || !write_selection(request, &query, &holder_count))
		return;
	write_history(request, &query, "history", WH_SAMPLES_OF_TOTALS);
	wh_jsonw_integer(wh_jsonw_key(out, "interval_ms"),
			 WH_MAX(INTERVAL_MS, HOLDER_MS * (int64_t)holder_count));
	wh_jsonw_close(out, '}');
}
