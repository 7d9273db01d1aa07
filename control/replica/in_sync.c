/* The in-sync set, on the primary. Every node that etcd lists in it has every commit.
 *
 * A swap that etcd has not answered may take effect at any time. So until it answers, a commit
 * waits for the nodes of both the record and the proposal. */
#include <inttypes.h>

#include "control/replica/private.h"

/* A peer that is copying must copy this many bytes for each that is committed, or it might never
 * catch up. */
#define COPY_TO_COMMIT 2

/* Whether the record's own set, or the one that is proposed, has to be awaited. */
static bool counts_record(const struct wh_election *election)
{
	return election->proposes == WH_NO_PROPOSAL || wh_rule_holds(WH_RULE_SHRINK_LATE);
}

static bool counts_proposal(const struct wh_election *election)
{
	return election->proposes != WH_NO_PROPOSAL &&
	       (wh_rule_holds(WH_RULE_GROW_EARLY) || !counts_record(election));
}

bool wh_in_sync_awaits(const struct wh_replica *replica, uint64_t id)
{
	const struct wh_election *election = &replica->election;

	return (counts_record(election) && wh_record_is_in_sync(&election->record, id)) ||
	       (counts_proposal(election) && wh_record_is_in_sync(&election->proposal, id));
}

static bool is_stuck(const struct wh_peer *peer)
{
	return wh_peer_stuck_us(peer, WH_LANE_WAL) >= WH_SILENCE_US;
}

static struct wh_peer *ready_peer(const struct wh_replica *replica,
				  const struct wh_cluster_node *node)
{
	struct wh_peer *peer = wh_peer_find(replica, node->identity.name);

	return peer != NULL && peer->state == WH_PEER_READY &&
			       peer->hello.identity.id == node->identity.id
		       ? peer
		       : NULL;
}

struct wh_peer *wh_in_sync_peer(const struct wh_replica *replica,
				const struct wh_cluster_node *node)
{
	struct wh_peer *peer = node->is_in_sync ? ready_peer(replica, node) : NULL;

	return peer != NULL && !is_stuck(peer) ? peer : NULL;
}

unsigned wh_in_sync_present(const struct wh_replica *replica,
			    const struct wh_cluster_record *record)
{
	unsigned count = 1;

	for (unsigned at = 0; at < record->node_count; at++)
		count += wh_in_sync_peer(replica, &record->nodes[at]) != NULL;
	return count;
}

static bool set_has_synced(const struct wh_replica *replica, const struct wh_cluster_record *record,
			   struct wh_wal_position end)
{
	unsigned count = 1;

	for (unsigned at = 0; at < record->node_count; at++) {
		const struct wh_peer *peer = ready_peer(replica, &record->nodes[at]);

		count += record->nodes[at].is_in_sync && peer != NULL &&
			 wh_ship_has_synced(peer, end);
	}
	return count >=
	       (wh_rule_holds(WH_RULE_WHOLE_SET) ? wh_record_set_size(record) : record->min_copies);
}

static bool has_min_copies(const struct wh_cluster_record *record)
{
	return wh_record_set_size(record) >= record->min_copies ||
	       !wh_rule_holds(WH_RULE_MIN_COPIES);
}

/* Whether a commit waits for this peer, although it is not in the set yet. */
static bool holds_up(const struct wh_peer *peer, struct wh_wal_position end)
{
	if (wh_in_sync_awaits(peer->replica, peer->hello.identity.id) &&
	    peer->state == WH_PEER_READY)
		return false;
	if (peer->state == WH_PEER_COPYING)
		return peer->credit_bytes < 0;
	return peer->state >= WH_PEER_CAUGHT_UP && !wh_ship_has_synced(peer, end);
}

static bool may_commit(struct wh_replica *replica, struct wh_wal_position end)
{
	const struct wh_election *election = &replica->election;
	bool may =
		has_min_copies(&election->record) &&
		(!counts_record(election) || set_has_synced(replica, &election->record, end)) &&
		(!counts_proposal(election) || set_has_synced(replica, &election->proposal, end));

	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		struct wh_peer *peer = wh_peer_of(link);

		if (!holds_up(peer, end))
			continue;
		if (is_stuck(peer))
			wh_peer_close(
				peer,
				"it does not answer the writes; its disk or the network may hang");
		else
			may = false;
	}
	return may;
}

void wh_in_sync_commit(struct wh_replica *replica)
{
	struct wh_primary *primary = &replica->primary;
	struct wh_wal_state wal = wh_store_wal(primary->store);
	uint64_t bytes = wal.write_end.offset - wal.write_at.offset;

	primary->awaits_peer = wal.write_end.segment != 0;
	if (wh_position_precedes(wal.committed, wal.synced)) {
		if (!may_commit(replica, wal.synced))
			return;
		WH_LIST_FOR_EACH(link, &primary->peers) {
			struct wh_peer *peer = wh_peer_of(link);

			if (peer->state != WH_PEER_COPYING)
				continue;
			peer->credit_bytes -= (int64_t)(COPY_TO_COMMIT * bytes);
			peer->missing_bytes += bytes;
		}
		primary->awaits_peer = false;
		wh_store_commit(primary->store);
	}
	primary->committed_us = replica->now_us;
}

/* A node may have come back with other addresses. */
static bool is_listed(const struct wh_cluster_record *record,
		      const struct wh_node_identity *identity)
{
	const struct wh_cluster_node *node = wh_record_node(record, identity->name);

	return wh_record_is_in_sync(record, identity->id) && node != NULL &&
	       strcmp(node->identity.address, identity->address) == 0 &&
	       strcmp(node->identity.client_address, identity->client_address) == 0;
}

/* Returns whether the set has changed. Nodes that are gone stay in it while dropping them would not
 * let commits go on, since each may yet be the one that takes over. */
static bool revise(const struct wh_replica *replica, struct wh_cluster_record *record)
{
	bool has_changed = false;

	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		const struct wh_peer *peer = wh_peer_of(link);

		if (peer->state == WH_PEER_READY && !is_stuck(peer) &&
		    !is_listed(record, &peer->hello.identity))
			has_changed |= wh_record_enlist(record, &peer->hello.identity);
	}
	if (wh_in_sync_present(replica, record) < record->min_copies &&
	    wh_rule_holds(WH_RULE_MIN_COPIES))
		return has_changed;
	for (unsigned at = 0; at < record->node_count; at++) {
		struct wh_cluster_node *node = &record->nodes[at];

		if (node->is_in_sync && !wh_replica_is_named(replica, node->identity.name) &&
		    wh_in_sync_peer(replica, node) == NULL) {
			node->is_in_sync = false;
			has_changed = true;
		}
	}
	return has_changed;
}

static void watch_copies(struct wh_replica *replica)
{
	const struct wh_election *election = &replica->election;
	const struct wh_cluster_record *record = &election->record;
	struct wh_primary *primary = &replica->primary;
	unsigned present = wh_in_sync_present(replica, record);
	struct wh_cluster_status status;

	bool is_complete = present == wh_record_set_size(record) && has_min_copies(record) &&
			   (election->proposes == WH_NO_PROPOSAL ||
			    wh_in_sync_present(replica, &election->proposal) ==
				    wh_record_set_size(&election->proposal));
	bool lacks = !is_complete &&
		     wh_replica_since_us(replica, WH_MIN(primary->complete_us,
							 primary->committed_us)) >= WH_SILENCE_US;

	/* After a silence, etcd is given a moment to drop the node. */
	if (lacks && !primary->mirror.lacks_copies && election->health == WH_ETCD_OK &&
	    election->proposes != WH_NO_PROPOSAL)
		return;
	if (is_complete)
		primary->complete_us = replica->now_us;
	if (lacks == primary->mirror.lacks_copies)
		return;
	primary->mirror.lacks_copies = lacks;
	wh_replica_status(replica, &status);
	wh_control_log_at(replica->base, WH_LOG_WARNING, "%s",
			  lacks ? status.problem : "there are enough copies again");
}

static void watch_space(struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;
	struct wh_primary *primary = &replica->primary;
	const char *fullest = NULL;

	primary->mirror.free_bytes = UINT64_MAX;
	for (unsigned at = 0; at < record->node_count; at++) {
		const struct wh_peer *peer = wh_in_sync_peer(replica, &record->nodes[at]);

		if (peer != NULL && peer->report.free_bytes < primary->mirror.free_bytes) {
			primary->mirror.free_bytes = peer->report.free_bytes;
			fullest = peer->hello.identity.name;
		}
	}
	if (fullest == NULL ||
	    primary->mirror.free_bytes >= wh_store_status(primary->store).free_bytes_min) {
		primary->fullest[0] = '\0';
	} else if (primary->fullest[0] == '\0') {
		memcpy(primary->fullest, fullest, sizeof(primary->fullest));
		wh_control_log_at(replica->base, WH_LOG_WARNING,
				  "node '%s' has only %" PRIu64
				  " bytes free, and the primary counts on "
				  "no more than its fullest standby has",
				  fullest, primary->mirror.free_bytes);
	}
}

void wh_in_sync_review(struct wh_replica *replica)
{
	const struct wh_election *election = &replica->election;

	/* While etcd is down no change is proposed, since that would only add nodes to wait for. */
	if (election->health == WH_ETCD_OK && election->proposes == WH_NO_PROPOSAL) {
		struct wh_cluster_record record = election->record;

		if (revise(replica, &record))
			wh_election_propose(replica, &record);
	}
	watch_copies(replica);
	watch_space(replica);
}
