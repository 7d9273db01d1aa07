/* Checks a request against permissions and policies.
 *
 * If a check needs a pattern matched, the service thread does that, and the request's handler then
 * runs again from its start. The request remembers each result with the very pattern that gave it.
 * So if the operator has changed a pattern meanwhile, the check finds no result and asks again. */
#include "control/conn/authorize.h"
#include "control/conn/request.h"
#include "control/meta/selection.h"

/* No handler makes this many checks, but changes of permissions may leave outdated ones. */
#define MATCHES_MAX 8

/* Owner: its request. */
struct wh_request_match {
	struct wh_pattern_work matching;
	struct wh_request_match *next;
};

static void on_work_done(struct wh_work *work)
{
	struct wh_request *request = work->context;

	wh_list_remove(&request->checks.link);
	request->completion.then(&request->completion);
}

void wh_request_await_work(struct wh_request *request, struct wh_ctrl_conn *connection,
			   struct wh_work *work, wh_completion_fn *then)
{
	work->done = on_work_done;
	work->context = request;
	request->completion.then = then;
	request->checks.work = work;
	wh_list_append(&connection->checked_requests, &request->checks.link);
	wh_service_submit(&request->base->service,
			  connection->state < WH_CONNECTION_RUNNING ? WH_SERVICE_LOGINS
			  : connection->user != NULL                ? connection->user->lane
								    : WH_SERVICE_COMMANDS,
			  work);
}

void wh_request_cancel_checks(struct wh_ctrl_conn *connection)
{
	while (!wh_list_empty(&connection->checked_requests))
		wh_service_cancel(
			WH_LIST_POP(&connection->checked_requests, struct wh_request, checks.link)
				->checks.work);
}

static void forget_matches(struct wh_request *request)
{
	while (request->checks.matches != NULL) {
		struct wh_request_match *match = request->checks.matches;

		request->checks.matches = match->next;
		wh_pattern_free(match->matching.pattern);
		wh_heap_free(request->base->heap, match);
	}
}

static void forget_selection(struct wh_request *request)
{
	if (request->checks.selection == NULL)
		return;
	wh_policy_selection_free(request->checks.selection, request->meta);
	wh_heap_free(request->base->heap, request->checks.selection);
}

void wh_request_free_checks(struct wh_request *request)
{
	forget_matches(request);
	forget_selection(request);
	wh_heap_free(request->base->heap, request->checks.password);
}

/* Sets `matches` and returns true, or takes the request. A NULL pattern matches nothing, and one
 * that runs out of steps does not match. */
static bool look_up_match(struct wh_request *request, struct wh_pattern *pattern,
			  struct wh_bytes name, bool *matches)
{
	struct wh_request_match *match = request->checks.matches;
	unsigned count = 0;

	while (match != NULL && (match->matching.pattern != pattern ||
				 !wh_bytes_equal(wh_name_bytes(&match->matching.name), name))) {
		match = match->next;
		count++;
	}
	*matches = match != NULL && match->matching.result == WH_MATCH;
	if (match != NULL || pattern == NULL)
		return true;
	if (count == MATCHES_MAX)
		forget_matches(request);
	match = wh_heap_alloc(request->base->heap, sizeof(*match));
	wh_pattern_work_init(&match->matching, pattern, name, UINT32_MAX);
	match->next = request->checks.matches;
	request->checks.matches = match;
	wh_request_await_work(request, request->channel->connection, &match->matching.work,
			      wh_request_retry);
	return false;
}

static bool may_use(struct wh_request *request, enum wh_access_kind access, bool is_exchange,
		    struct wh_bytes name)
{
	const struct wh_ctrl_conn *connection = request->channel->connection;
	struct wh_pattern *pattern;
	bool matches;

	if (wh_ctrl_allows_all(connection, access, &pattern))
		return true;
	if (!look_up_match(request, pattern, name, &matches))
		return false;
	if (matches)
		return true;

	struct wh_error error = wh_ctrl_access_error(connection, access, is_exchange, name);

	return wh_request_refuse(request, &error);
}

bool wh_request_may_use_queue(struct wh_request *request, enum wh_access_kind access,
			      struct wh_bytes name)
{
	return may_use(request, access, false, name);
}

bool wh_request_may_use_exchange(struct wh_request *request, enum wh_access_kind access,
				 struct wh_bytes name)
{
	return may_use(request, access, true, name.size > 0 ? name : wh_text("amq.default"));
}

bool wh_request_may_use_key(struct wh_request *request, enum wh_access_kind access)
{
	const struct wh_method *method = &request->method;
	const struct wh_topic_permission *permission =
		wh_ctrl_topic_permission(request->channel->connection, method->exchange);
	bool matches;

	if (permission == NULL)
		return true;

	struct wh_pattern *pattern = access == WH_WRITE ? permission->write : permission->read;

	if (wh_pattern_covers_all(pattern))
		return true;
	if (!look_up_match(request, pattern, method->routing_key, &matches))
		return false;
	return matches ||
	       wh_request_fail(request, WH_ACCESS_REFUSED,
			       "%s access to topic '%.*s' in " WH_EXCHANGE_FORMAT
			       " refused for user '%.*s'",
			       wh_access_names[access], WH_BYTES_ARGS(method->routing_key),
			       WH_NAME_ARGS(method->exchange, method),
			       WH_BYTES_ARGS(permission->user->named.name));
}

bool wh_request_select_policies(struct wh_request *request, unsigned target, struct wh_bytes name)
{
	struct wh_policy_selection *selection = request->checks.selection;

	if (selection == NULL ||
	    !wh_policy_selection_is_current(selection, request->vhost, target, name)) {
		forget_selection(request);
		selection = wh_heap_alloc(request->base->heap, sizeof(*selection));
		request->checks.selection = selection;
		wh_policy_selection_init(selection, request->meta, request->vhost, target, name);
		if (!wh_policy_selection_try(selection)) {
			wh_request_await_work(request, request->channel->connection,
					      &selection->work, wh_request_retry);
			return false;
		}
	}
	for (unsigned policy_class = 0; policy_class < WH_POLICY_CLASSES; policy_class++) {
		if (!selection->selected[policy_class].is_undecided)
			continue;

		struct wh_error error = wh_policy_undecided_error(
			selection->selected[policy_class].policy, target, name);

		return wh_request_refuse(request, &error);
	}
	return true;
}

const struct wh_policy_match *wh_request_policies(const struct wh_request *request)
{
	return request->checks.selection != NULL ? request->checks.selection->selected : NULL;
}
