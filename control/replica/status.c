/* What a node can tell the operator about the cluster. */
#include <stdio.h>

#include "control/replica/private.h"

static struct wh_copy_status status_of(const char *name, bool is_in_sync)
{
	struct wh_copy_status status = { .is_in_sync = is_in_sync };

	snprintf(status.name, sizeof(status.name), "%s", name);
	return status;
}

static struct wh_copy_status status_of_peer(const struct wh_peer *peer)
{
	const struct wh_node_identity *identity = &peer->hello.identity;
	struct wh_copy_status status =
		status_of(identity->name,
			  wh_record_is_in_sync(&peer->replica->election.record, identity->id));

	status.lag_bytes = wh_ship_lag_bytes(peer);
	if (wh_peer_stuck_us(peer, WH_LANE_WAL) < WH_SILENCE_US)
		status.state = peer->state == WH_PEER_READY ? WH_COPY_CURRENT : WH_COPY_JOINING;
	return status;
}

unsigned wh_status_of_copies(const struct wh_replica *replica,
			     struct wh_copy_status nodes[WH_NODES_MAX])
{
	const struct wh_cluster_record *record = &replica->election.record;
	unsigned count = 0;

	for (; count < record->node_count; count++) {
		const struct wh_cluster_node *node = &record->nodes[count];
		const struct wh_peer *peer = wh_peer_find(replica, node->identity.name);

		nodes[count] = peer != NULL ? status_of_peer(peer)
					    : status_of(node->identity.name, node->is_in_sync);
		if (!wh_replica_is_named(replica, node->identity.name))
			continue;
		nodes[count].is_in_sync &= node->identity.id == replica->member.id;
		if (replica->role == WH_IS_PRIMARY)
			nodes[count].state = WH_COPY_CURRENT;
	}
	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		const struct wh_peer *peer = wh_peer_of(link);

		if (peer->state >= WH_PEER_ACCEPTED && count < WH_NODES_MAX &&
		    wh_record_node(record, peer->hello.identity.name) == NULL)
			nodes[count++] = status_of_peer(peer);
	}
	return count;
}

/* After a pause, or when it is cut off, a primary cannot know that it still is one. */
static bool is_serving(const struct wh_replica *replica)
{
	return replica->base->now_us < wh_replica_orders(replica).serves_until_us;
}

static enum wh_node_role role_of(const struct wh_replica *replica)
{
	if (replica->role == WH_IS_PRIMARY)
		return is_serving(replica) ? WH_NODE_PRIMARY : WH_NODE_CANDIDATE;
	if (replica->member.cluster == 0)
		return WH_NODE_UNJOINED;
	return replica->member.is_joining || replica->survey.found == WH_FOUND_DAMAGE ||
			       replica->survey.found == WH_FOUND_NOTHING
		       ? WH_NODE_JOINING
		       : WH_NODE_STANDBY;
}

/* A node that has long been unable to reach the primary can only go by the lease. */
static const char *primary_of(const struct wh_replica *replica)
{
	const struct wh_election *election = &replica->election;
	const struct wh_standby *standby = &replica->standby;

	if (replica->role != WH_IS_STANDBY)
		return is_serving(replica) ? wh_replica_name(replica) : NULL;
	if (standby->state == WH_STANDBY_FOLLOWING)
		return standby->heartbeat.is_serving ? standby->target.name : NULL;
	return election->health == WH_ETCD_OK && election->is_alive && !standby->is_primary_gone &&
			       election->record.primary[0] != '\0' &&
			       wh_record_node(&election->record, election->record.primary)
					       ->identity.id != replica->member.id &&
			       wh_replica_since_us(replica, standby->heard_us) >= 2 * WH_SILENCE_US
		       ? election->record.primary
		       : NULL;
}

#define SAY(text, ...) snprintf(text, WH_REPLICA_TEXT_BYTES, __VA_ARGS__)

static void describe_etcd(const struct wh_replica *replica, char *text)
{
	const struct wh_election *election = &replica->election;
	const char *key = replica->settings.etcd->record_key;

	if (election->health == WH_ETCD_UNREACHABLE)
		SAY(text,
		    "etcd cannot be reached: %s. Until it can, no node takes over, and the in-sync "
		    "set cannot change",
		    election->error[0] != '\0' ? election->error : "it has not answered yet");
	else if (election->health == WH_ETCD_BAD_RECORD)
		SAY(text, "etcd's key %s holds no record that this wirehare can read", key);
	else if (election->health == WH_ETCD_NO_RECORD && replica->member.epoch > 0)
		SAY(text,
		    "etcd has no record of the cluster in %s. Until it has, no node takes over. If "
		    "etcd was wiped, run on one node: wirehare-ctl cluster_restore",
		    key);
	else if (election->health == WH_ETCD_NO_RECORD)
		SAY(text,
		    "etcd has no cluster in %s yet. To found it, run on one node: wirehare-ctl "
		    "cluster_init",
		    key);
}

static void describe_primary(const struct wh_replica *replica, struct wh_cluster_status *status)
{
	const struct wh_cluster_record *record = status->record;

	if (record->witnesses > 1)
		SAY(status->problem,
		    "the cluster is being restored, and waits until %u nodes with a whole copy "
		    "have "
		    "answered. Start the others, or run: wirehare-ctl cluster_restore "
		    "--accept-loss",
		    record->witnesses);
	else if (status->role == WH_NODE_CANDIDATE && replica->primary.store == NULL)
		SAY(status->problem,
		    "this node is taking over, and waits for the others: min_copies is %u",
		    record->min_copies);
	else if (status->role == WH_NODE_CANDIDATE && wh_primary_is_serving(replica))
		SAY(status->problem, "this node has not heard from etcd or the others for 2 s, and "
				     "serves no client until it does");
	else if (status->lacks_copies)
		SAY(status->problem,
		    "too few copies: %u of the %u nodes in the in-sync set take writes, and "
		    "min_copies "
		    "is %u. Publishers are blocked, and nothing is confirmed",
		    status->copies, wh_record_set_size(record), record->min_copies);
	else if (status->copies == 1 && status->primary != NULL)
		SAY(status->problem, "there is only one copy: what is confirmed now is lost if the "
				     "primary's disk is");
}

static void describe_standby(const struct wh_replica *replica, struct wh_cluster_status *status)
{
	const struct wh_standby *standby = &replica->standby;

	if (standby->state == WH_STANDBY_FOLLOWING && status->primary == NULL &&
	    !status->lacks_copies)
		SAY(status->problem, "node '%s' is taking over", standby->target.name);
	else if (standby->state == WH_STANDBY_FOLLOWING)
		describe_primary(replica, status);
	else if (status->primary != NULL)
		SAY(status->problem, "%s", standby->link_error);
	else if (status->etcd == WH_ETCD_OK)
		SAY(status->problem,
		    "there is no primary, and only a node of the in-sync set can take over%s%.380s",
		    standby->link_error[0] != '\0' ? "; " : "", standby->link_error);
	else if (status->role != WH_NODE_UNJOINED)
		SAY(status->problem, "there is no primary");
}

void wh_replica_status(const struct wh_replica *replica, struct wh_cluster_status *status)
{
	const struct wh_repl_heartbeat *heartbeat = &replica->standby.heartbeat;

	*status = (struct wh_cluster_status){
		.name = wh_replica_name(replica),
		.role = role_of(replica),
		.primary = primary_of(replica),
		.record = &replica->election.record,
		.etcd = replica->election.health,
		.lacks_copies = heartbeat->lacks_copies || replica->primary.mirror.lacks_copies,
		.node_count = heartbeat->node_count,
	};
	if (heartbeat->node_count > 0)
		memcpy(status->nodes, heartbeat->nodes, sizeof(status->nodes));
	else
		status->node_count = wh_status_of_copies(replica, status->nodes);
	for (unsigned at = 0; at < status->node_count; at++)
		status->copies +=
			status->nodes[at].is_in_sync && status->nodes[at].state == WH_COPY_CURRENT;
	describe_etcd(replica, status->etcd_problem);
	if (replica->role == WH_IS_PRIMARY)
		describe_primary(replica, status);
	else
		describe_standby(replica, status);
	if (status->problem[0] == '\0' && replica->client_link_down_us != WH_NEVER)
		SAY(status->problem, "this node's link to the clients is down");
}
