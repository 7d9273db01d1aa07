/* The operator's changes to a cluster. */
#include <stdio.h>

#include "control/replica/private.h"

/* The store resizes its checkpoint files once it is open. */
#define CHECKPOINT_FILE_BYTES (32 * WH_KIB)

WH_PRINTF(3, 4)
static enum wh_replica_reply say(enum wh_replica_reply reply, char *why, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why, WH_REPLICA_TEXT_BYTES, format, arguments);
	va_end(arguments);
	return reply;
}

/* Returns WH_REPLICA_BEGUN if a change can be proposed now. */
static enum wh_replica_reply check_ready(const struct wh_replica *replica, unsigned min_copies,
					 bool needs_record, char *why)
{
	const struct wh_election *election = &replica->election;
	struct wh_cluster_status status;

	if (min_copies > WH_NODES_MAX)
		return say(WH_REPLICA_REFUSED, why, "a cluster has at most %d nodes", WH_NODES_MAX);
	if (election->health == WH_ETCD_UNREACHABLE ||
	    (needs_record && election->health != WH_ETCD_OK)) {
		wh_replica_status(replica, &status);
		return say(election->health == WH_ETCD_UNREACHABLE ? WH_REPLICA_BUSY
								   : WH_REPLICA_REFUSED,
			   why, "%s", status.etcd_problem);
	}
	if (election->proposes != WH_NO_PROPOSAL || replica->request != WH_REPLICA_RUN ||
	    (replica->role == WH_IS_PRIMARY && replica->primary.resigning_us != WH_NEVER))
		return say(WH_REPLICA_BUSY, why, "another change of the cluster is under way");
	return WH_REPLICA_BEGUN;
}

/* Makes this node the only one in the set, and the one to take over. */
static void propose_around_self(struct wh_replica *replica, struct wh_cluster_record *record)
{
	struct wh_node_identity identity = wh_replica_identity(replica);

	for (unsigned at = 0; at < record->node_count; at++)
		record->nodes[at].is_in_sync = false;
	wh_record_enlist(record, &identity);
	wh_record_appoint(record, identity.name);
	wh_election_propose(replica, record);
}

enum wh_replica_reply wh_replica_found(struct wh_replica *replica, unsigned min_copies,
				       char why[WH_REPLICA_TEXT_BYTES])
{
	const struct wh_survey *survey = &replica->survey;
	enum wh_replica_reply reply = check_ready(replica, min_copies, false, why);

	if (replica->election.text[0] != '\0')
		return say(WH_REPLICA_REFUSED, why,
			   "the cluster exists already, in etcd's key %s. If all its copies are "
			   "gone, delete that key with etcdctl to begin anew",
			   replica->settings.etcd->record_key);
	if (reply != WH_REPLICA_BEGUN)
		return reply;
	if (replica->member.epoch > 0)
		return say(WH_REPLICA_REFUSED, why,
			   "this node has been part of a cluster, and others may have later "
			   "messages. Run: wirehare-ctl cluster_restore");
	if (survey->found == WH_FOUND_NOTHING) {
		int error = wh_store_format(replica->disk, replica->heap,
					    wh_replica_new_id(replica), CHECKPOINT_FILE_BYTES);

		if (error != 0)
			return say(WH_REPLICA_REFUSED, why, "cannot write to %s: %s",
				   replica->disk->path, strerror(-error));
		wh_survey_invalidate(replica);
	}
	wh_survey_update(replica);
	if (survey->found != WH_FOUND_STORE)
		return say(WH_REPLICA_REFUSED, why,
			   "the store is damaged. Stop the broker and run: wirehare-ctl "
			   "check_store %s",
			   replica->disk->path);

	struct wh_cluster_record record = { .cluster = wh_replica_new_id(replica),
					    .store = survey->index.store,
					    .min_copies = min_copies ?: WH_MIN_COPIES_DEFAULT };

	/* The swap of an earlier attempt may yet take effect. */
	if (replica->member.cluster != 0) {
		record.cluster = replica->member.cluster;
	} else {
		replica->member.cluster = record.cluster;
		replica->member.id = wh_replica_new_id(replica);
	}
	if (!wh_replica_save(replica))
		return say(WH_REPLICA_REFUSED, why, "cannot write to %s", replica->disk->path);
	wh_control_log_at(replica->base, WH_LOG_INFO,
			  "the operator founds the cluster, with min_copies %u", record.min_copies);
	propose_around_self(replica, &record);
	return WH_REPLICA_BEGUN;
}

/* Returns WH_REPLICA_BEGUN unless the cluster has a primary. A lease outlives its holder. */
static enum wh_replica_reply check_no_primary(const struct wh_replica *replica, char *why)
{
	const struct wh_election *election = &replica->election;

	if (election->health != WH_ETCD_OK || election->record.witnesses > 0)
		return WH_REPLICA_BEGUN;
	if (replica->role == WH_IS_PRIMARY ? replica->primary.store != NULL
					   : replica->standby.state == WH_STANDBY_FOLLOWING)
		return say(WH_REPLICA_REFUSED, why,
			   "the cluster needs no restore: '%s' is its primary",
			   election->record.primary);
	if (replica->role != WH_IS_PRIMARY && election->is_alive)
		return say(WH_REPLICA_BUSY, why,
			   "a primary still holds its lease in etcd, though this node does not "
			   "hear it");
	return WH_REPLICA_BEGUN;
}

enum wh_replica_reply wh_replica_restore(struct wh_replica *replica, unsigned min_copies,
					 bool accepts_loss, char why[WH_REPLICA_TEXT_BYTES])
{
	struct wh_cluster_record record = replica->election.record;
	enum wh_replica_reply reply = check_ready(replica, min_copies, false, why);
	struct wh_cluster_status status;

	if (reply == WH_REPLICA_BEGUN)
		reply = check_no_primary(replica, why);
	if (reply != WH_REPLICA_BEGUN)
		return reply;
	wh_replica_status(replica, &status);
	if (replica->member.epoch == 0 || record.cluster == 0 || status.role == WH_NODE_JOINING ||
	    (replica->member.cluster != record.cluster && record.witnesses == 0) ||
	    (wh_record_node(&record, status.name) == NULL && record.node_count == WH_NODES_MAX))
		return say(WH_REPLICA_REFUSED, why,
			   "this node has no whole copy of the cluster's store. Run the command on "
			   "a node that has");

	/* Each commit is on min_copies nodes, so it cannot be on none of this many. The record as
	 * last seen may be from before this node was added. */
	unsigned nodes = record.node_count + (wh_record_node(&record, status.name) == NULL);
	unsigned witnesses = WH_MAX(nodes, record.min_copies) - record.min_copies + 1;

	if (record.witnesses == 0) {
		record.predecessor = record.cluster;
		record.cluster = wh_replica_new_id(replica);
	}
	record.witnesses = accepts_loss ? 1 : WH_MAX(witnesses, record.witnesses);
	record.min_copies = min_copies ?: record.min_copies;
	wh_control_log_at(replica->base, WH_LOG_WARNING, "the operator restores the cluster%s",
			  accepts_loss ? ", and accepts that messages may be lost" : "");
	propose_around_self(replica, &record);
	return WH_REPLICA_BEGUN;
}

enum wh_replica_reply wh_replica_switch_over(struct wh_replica *replica, const char *name,
					     char why[WH_REPLICA_TEXT_BYTES])
{
	enum wh_replica_reply reply = check_ready(replica, 0, true, why);
	const struct wh_copy_status *copy = NULL;
	struct wh_cluster_status status;

	if (reply != WH_REPLICA_BEGUN)
		return reply;
	wh_replica_status(replica, &status);
	for (unsigned at = 0; at < status.node_count; at++) {
		if (strcmp(status.nodes[at].name, name) == 0)
			copy = &status.nodes[at];
	}
	if (copy == NULL)
		return say(WH_REPLICA_REFUSED, why, "the cluster has no node '%.64s'", name);
	if (status.primary == NULL || status.copies == 0)
		return say(WH_REPLICA_BUSY, why, "%s", status.problem);
	if (strcmp(status.primary, name) == 0)
		return WH_REPLICA_BEGUN;
	/* A node that is joining may be in sync soon, and a standby's view is a heartbeat old. */
	if (!copy->is_in_sync || copy->state != WH_COPY_CURRENT)
		return say(replica->role == WH_IS_PRIMARY && copy->state == WH_COPY_ABSENT
				   ? WH_REPLICA_REFUSED
				   : WH_REPLICA_BUSY,
			   why, "node '%s' is not in sync", name);
	replica->is_due = true;
	if (replica->role == WH_IS_PRIMARY
		    ? wh_primary_switch_over(replica, name)
		    : wh_repl_send(&replica->standby.conn, (struct wh_repl_head){ WH_REPL_SWITCH },
				   wh_bytes_of(copy->name, sizeof(copy->name))))
		return WH_REPLICA_BEGUN;
	return say(WH_REPLICA_REFUSED, why, "node '%s' cannot serve clients: is its link up?",
		   name);
}

static enum wh_replica_reply check_primary(const struct wh_replica *replica, unsigned min_copies,
					   char *why)
{
	const char *primary = replica->election.record.primary;
	enum wh_replica_reply reply = check_ready(replica, min_copies, true, why);

	if (reply != WH_REPLICA_BEGUN || replica->role == WH_IS_PRIMARY)
		return reply;
	if (primary[0] == '\0' || wh_replica_is_named(replica, primary))
		return say(WH_REPLICA_BUSY, why, "the cluster has no primary");
	return say(WH_REPLICA_REFUSED, why, "run this on the primary, node '%s'", primary);
}

enum wh_replica_reply wh_replica_set_min_copies(struct wh_replica *replica, unsigned min_copies,
						char why[WH_REPLICA_TEXT_BYTES])
{
	struct wh_cluster_record record = replica->election.record;
	enum wh_replica_reply reply = check_primary(replica, min_copies, why);

	if (reply != WH_REPLICA_BEGUN || min_copies == 0)
		return reply;
	/* A restore counts on each commit being on min_copies nodes. */
	if (min_copies > record.min_copies && min_copies > wh_record_set_size(&record))
		return say(WH_REPLICA_REFUSED, why, "only %u nodes are in sync; wait until %u are",
			   wh_record_set_size(&record), min_copies);
	record.min_copies = min_copies;
	wh_control_log_at(replica->base, WH_LOG_INFO, "the operator sets min_copies to %u",
			  min_copies);
	wh_election_propose(replica, &record);
	return WH_REPLICA_BEGUN;
}

enum wh_replica_reply wh_replica_forget(struct wh_replica *replica, const char *name,
					char why[WH_REPLICA_TEXT_BYTES])
{
	struct wh_cluster_record record = replica->election.record;
	struct wh_cluster_node *node = wh_record_node(&record, name);
	enum wh_replica_reply reply = check_primary(replica, 0, why);

	if (reply != WH_REPLICA_BEGUN)
		return reply;
	if (node == NULL)
		return say(WH_REPLICA_REFUSED, why, "the cluster has no node '%.64s'", name);
	if (wh_replica_is_named(replica, name) || wh_peer_find(replica, name) != NULL)
		return say(WH_REPLICA_REFUSED, why, "node '%s' is running; stop it first", name);
	if (node->is_in_sync && !wh_record_drop(&record, name))
		return say(
			WH_REPLICA_REFUSED, why,
			"without node '%s' there would be fewer than min_copies; add a node first, "
			"or lower min_copies",
			name);
	*node = record.nodes[--record.node_count];
	wh_control_log_at(replica->base, WH_LOG_INFO,
			  "the operator removes node '%s' from the cluster", name);
	wh_election_propose(replica, &record);
	return WH_REPLICA_BEGUN;
}
