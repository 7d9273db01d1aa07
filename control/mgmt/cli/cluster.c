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
