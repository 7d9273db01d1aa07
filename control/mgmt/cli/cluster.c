#include "control/mgmt/cli/cluster.h"

#include "control/mgmt/json.h"

bool wh_cluster_complete(json_t *command, const json_t *request, struct wh_result *result)
{
	(void)result;
	json_object_set(command, "min_copies", json_object_get(request, "min_copies"));
	json_object_set(command, "accept_loss", json_object_get(request, "accept_loss"));
	return true;
}

json_t *wh_cluster_reply(struct wh_result *result, const json_t *request)
{
	(void)result;
	(void)request;
	return json_pack("{ss}", "message", "The change has begun");
}

/* A lone broker answers in the same shape, so that a script needs no special case. */
static json_t *describe_lone(json_t *name)
{
	return json_pack("{sO ss sO s[O] si si si sn sb s[] s[{sO ss ss ss sb si}]}", "node", name,
			 "role", "lone", "primary", name, "in_sync", name, "epoch", 0, "min_copies",
			 1, "copies", 1, "etcd", "too_few_copies", false, "problems", "nodes",
			 "name", name, "address", "", "client_address", "", "state", "current",
			 "in_sync", true, "lag_bytes", 0);
}

json_t *wh_cluster_fields(struct wh_mgmt_rpc *rpc)
{
	json_t *status = wh_mgmt_rpc_status(rpc);
	json_t *fields = json_incref(json_object_get(status, "cluster"))
				 ?: describe_lone(json_object_get(status, "node"));

	json_decref(status);
	return fields;
}

const char *wh_cluster_hint(struct wh_bytes command)
{
	static const char *const hints[][2] = {
		{ "join_cluster",
		  "a node joins by itself when it starts with the cluster's --etcd, --cluster-name "
		  "and --cluster-secret, and an empty data directory" },
		{ "force_boot", "a node of the in-sync set takes over by itself. If all of those "
				"are gone for good, see cluster_promote" },
		{ "change_cluster_node_type", "every node keeps a whole copy on its disk" },
		{ "update_cluster_nodes", "nodes find each other through etcd" },
		{ "sync_queue", "every durable queue is on every node that is in sync; see "
				"cluster_status" },
		{ "set_cluster_name", "set cluster_name in the configuration file" },
	};

	for (size_t at = 0; at < WH_COUNT_OF(hints); at++) {
		if (wh_bytes_equal(command, wh_text(hints[at][0])))
			return hints[at][1];
	}
	return NULL;
}
