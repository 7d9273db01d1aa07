/* The metrics that only a node of a cluster has. */
#include "control/mgmt/http/exposition.h"
#include "control/mgmt/http/metrics.h"
#include "control/mgmt/json.h"

#define PREFIX "wirehare_cluster_"

static void expose(struct wh_buffer *out, const char *name, const char *help, int64_t value)
{
	wh_expose_family(out, name, help);
	wh_expose_name(out, name);
	wh_expose_integer(out, value);
}

/* Every choice has a series, so that an alert need not tell an absent one from a failed scrape. */
static void expose_choice(struct wh_buffer *out, const char *name, const char *label,
			  const char *const *choices, const json_t *chosen)
{
	for (; *choices != NULL; choices++) {
		wh_expose_name(out, name);
		wh_expose_label(out, label, wh_text(*choices));
		wh_expose_integer(out, wh_json_is(chosen, *choices));
	}
}

static int64_t is_up(const json_t *node)
{
	return !wh_json_is(json_object_get(node, "state"), "absent");
}

static int64_t is_in_sync(const json_t *node)
{
	return wh_json_get_bool(node, "in_sync");
}

static int64_t lag_bytes(const json_t *node)
{
	return wh_json_get_int(node, "lag_bytes");
}

static int64_t count_absent(const json_t *nodes)
{
	int64_t count = 0;

	for (size_t at = 0; at < json_array_size(nodes); at++)
		count += !is_up(json_array_get(nodes, at));
	return count;
}

static void expose_nodes(struct wh_buffer *out, const json_t *nodes)
{
	static const struct {
		const char *name, *help;
		int64_t (*value_of)(const json_t *node);
	} families[] = {
		{ PREFIX "node_up", "1 while the primary hears from the node", is_up },
		{ PREFIX "node_in_sync", "1 while the node is in the in-sync set", is_in_sync },
		{ PREFIX "node_lag_bytes", "What the node has yet to sync of the primary's WAL",
		  lag_bytes },
	};
	const json_t *node;
	size_t place;

	for (size_t at = 0; at < WH_COUNT_OF(families); at++) {
		wh_expose_family(out, families[at].name, families[at].help);
		json_array_foreach(nodes, place, node) {
			wh_expose_name(out, families[at].name);
			wh_expose_label(out, "node", wh_json_get_bytes(node, "name"));
			wh_expose_integer(out, families[at].value_of(node));
		}
	}
}

void wh_metrics_cluster(struct wh_buffer *out, const json_t *status)
{
	const json_t *cluster = json_object_get(status, "cluster");

	if (cluster == NULL)
		return;
	wh_expose_family(out, PREFIX "role", "1 for the role that this node has");
	expose_choice(out, PREFIX "role", "role",
		      WH_NAMES("unjoined", "joining", "standby", "candidate", "primary"),
		      json_object_get(cluster, "role"));
	wh_expose_family(out, PREFIX "etcd", "1 for the state in which this node finds etcd");
	expose_choice(out, PREFIX "etcd", "state",
		      WH_NAMES("ok", "unreachable", "no_record", "bad_record"),
		      json_object_get(cluster, "etcd"));
	expose(out, PREFIX "has_primary", "1 while this node knows of a primary",
	       json_is_string(json_object_get(cluster, "primary")));
	expose(out, PREFIX "epoch", "The epoch, which rises at each takeover",
	       wh_json_get_int(cluster, "epoch"));
	expose(out, PREFIX "copies", "Nodes that are in sync and take writes",
	       wh_json_get_int(cluster, "copies"));
	expose(out, PREFIX "min_copies", "Nodes that must have a message before it is confirmed",
	       wh_json_get_int(cluster, "min_copies"));
	expose(out, PREFIX "too_few_copies", "1 while publishers are blocked for lack of copies",
	       wh_json_get_bool(cluster, "too_few_copies"));
	expose(out, PREFIX "problems", "Problems that cluster_status reports",
	       (int64_t)json_array_size(json_object_get(cluster, "problems")));
	expose_nodes(out, json_object_get(cluster, "nodes"));
	expose(out, "rabbitmq_unreachable_cluster_peers_count",
	       "Nodes from which the primary does not hear",
	       count_absent(json_object_get(cluster, "nodes")));
}
