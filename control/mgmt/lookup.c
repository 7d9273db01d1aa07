#include "control/mgmt/lookup.h"

#include <stdio.h>
#include <stdlib.h>

json_t *wh_lookup_rows(struct wh_mgmt_rpc *rpc, json_t *request, struct wh_result *result)
{
	*result = wh_mgmt_rpc_call(rpc, request);

	json_t *rows = wh_result_ok(result) ? wh_result_json(result) : NULL;

	wh_result_free(result);
	return rows;
}

/* Takes ownership of the request, which lists at most one row. `what` and `name` are for errors. */
static json_t *lookup_one(struct wh_mgmt_rpc *rpc, json_t *request, const char *what,
			  const json_t *name, struct wh_result *result)
{
	json_t *rows = wh_lookup_rows(rpc, request, result);
	json_t *row = json_incref(json_array_get(rows, 0));

	if (rows != NULL && row == NULL)
		wh_result_fail(result, WH_MISSING, "there is no %s '%.*s'", what,
			       WH_BYTES_ARGS(wh_json_bytes(name)));
	json_decref(rows);
	return row;
}

json_t *wh_lookup_queue(struct wh_queue_address queue, struct wh_result *result)
{
	json_t *request = json_pack("{ss sO sO}", "command", "list_queues", "vhost", queue.vhost,
				    "name", queue.name);

	return lookup_one(queue.rpc, request, "queue", queue.name, result);
}

json_t *wh_lookup_vhost(struct wh_queue_address queue, struct wh_result *result)
{
	json_t *request = json_pack("{ss sO}", "command", "list_vhosts", "name", queue.vhost);

	return lookup_one(queue.rpc, request, "virtual host", queue.vhost, result);
}

const json_t *wh_lookup_setting(const json_t *queue, const char *key)
{
	char name[WH_SHORTSTR_MAX];

	snprintf(name, sizeof(name), "x-%s", key);

	const json_t *argument = json_object_get(json_object_get(queue, "arguments"), name);
	const json_t *policy =
		json_object_get(json_object_get(queue, "effective_policy_definition"), key);

	if (json_is_integer(argument) && json_is_integer(policy))
		return json_integer_value(policy) < json_integer_value(argument) ? policy
										 : argument;
	return argument != NULL ? argument : policy;
}

/* A stream refuses nothing: its limit is for retention. */
json_int_t wh_lookup_room(const json_t *queue, const char *limit, const char *column)
{
	const json_t *most = wh_lookup_setting(queue, limit);

	return json_is_integer(most) && !wh_lookup_is_stream(queue)
		       ? json_integer_value(most) - wh_json_get_int(queue, column)
		       : INT64_MAX;
}

/* At-least-once dead letters count against their queue's length. */
bool wh_lookup_has_room(const json_t *queue, uint64_t body_bytes)
{
	json_int_t letters =
		wh_json_is(wh_lookup_setting(queue, "dead-letter-strategy"), "at-least-once")
			? wh_json_get_int(queue, "messages_dlx")
			: 0;

	return wh_lookup_room(queue, "max-length", "messages_ready") > letters &&
	       wh_lookup_room(queue, "max-length-bytes", "message_bytes_ready") >=
		       (json_int_t)WH_MIN(body_bytes, (uint64_t)INT64_MAX);
}

static int by_first_column(const void *a, const void *b)
{
	json_t *first = json_object_iter_value(json_object_iter(*(json_t *const *)a));
	json_t *second = json_object_iter_value(json_object_iter(*(json_t *const *)b));

	if (json_is_string(first) && json_is_string(second))
		return strverscmp(json_string_value(first), json_string_value(second));
	return (json_number_value(first) > json_number_value(second)) -
	       (json_number_value(first) < json_number_value(second));
}

json_t *wh_lookup_sorted(json_t *rows)
{
	size_t count = json_array_size(rows);
	json_t **all = calloc(count + 1, sizeof(json_t *));

	if (all == NULL)
		return rows;
	for (size_t at = 0; at < count; at++)
		all[at] = json_incref(json_array_get(rows, at));
	qsort(all, count, sizeof(json_t *), by_first_column);
	for (size_t at = 0; at < count; at++)
		json_array_set_new(rows, at, all[at]);
	free(all);
	return rows;
}

const json_t *wh_lookup_node(const json_t *cluster, struct wh_bytes name)
{
	const json_t *node;
	size_t at;

	json_array_foreach(json_object_get(cluster, "nodes"), at, node) {
		if (wh_bytes_equal(wh_json_get_bytes(node, "name"), name))
			return node;
	}
	return NULL;
}

json_t *wh_lookup_alarms(const json_t *status)
{
	const struct {
		const char *resource;
		bool is_raised;
	} kinds[] = {
		{ "memory", wh_json_get_bool(status, "memory_alarm") },
		{ "disk", wh_json_get_bool(status, "disk_free_alarm") },
		{ "disk_failing", wh_json_get_bool(status, "disk_failing") },
		{ "disk_hung", wh_json_get_bool(status, "disk_hung") },
		{ "too_few_copies",
		  wh_json_get_bool(json_object_get(status, "cluster"), "too_few_copies") },
		{ "link_down", wh_lookup_link_alarm(status) != NULL },
		{ "duplicate_address", wh_json_get_int(status, "nic_duplicate_address") != 0 },
	};
	json_t *resources = json_array();

	for (size_t at = 0; at < WH_COUNT_OF(kinds); at++) {
		if (kinds[at].is_raised &&
		    json_array_append_new(resources, json_string(kinds[at].resource)) != 0) {
			json_decref(resources);
			return NULL;
		}
	}
	return resources;
}

const char *wh_lookup_why_critical(const json_t *cluster)
{
	const json_t *self = wh_lookup_node(cluster, wh_json_get_bytes(cluster, "node"));
	json_int_t others = wh_json_get_int(cluster, "copies") -
			    wh_json_is(json_object_get(self, "state"), "current");

	if (!wh_json_get_bool(self, "in_sync"))
		return NULL;
	if (others < wh_json_get_int(cluster, "min_copies"))
		return "Without this node the cluster would have too few copies";
	if (!wh_json_is(json_object_get(cluster, "etcd"), "ok"))
		return "Until etcd works, the cluster cannot go on without this node";
	return NULL;
}
