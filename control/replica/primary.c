/* A node that has won an election: how it comes to open the store, how long it may serve, and how
 * it gives up its place. */
#include <inttypes.h>
#include <stdio.h>

#include "control/replica/private.h"

/* Restoring the topology blocks the control core. The standbys are told how long that may take. */
#define BUSY_US_PER_DEFINITION 50

/* After a pause, etcd or the standbys get this long to show that no other node has taken over. */
#define DOUBT_US WH_SECOND_US

/* A standby reports every 100 ms. Giving the lease up early is harmless, since none takes over
 * while it hears the primary. */
#define UNHEARD_US (400 * WH_MILLISECOND_US)

/* A successor that has the last write does not have to yield to this node again. */
#define LAST_WRITE_US (250 * WH_MILLISECOND_US)

static void on_retired(struct wh_store_mirror *mirror, uint64_t segment)
{
	struct wh_primary *self = WH_CONTAINER_OF(mirror, struct wh_primary, mirror);

	WH_LIST_FOR_EACH(link, &self->peers) {
		if (wh_peer_of(link)->state >= WH_PEER_CLEARING)
			wh_housekeeping_retire(wh_peer_of(link), segment);
	}
	mirror->has_news = true;
}

void wh_primary_begin(struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;
	struct wh_primary *self = &replica->primary;

	replica->member.cluster = record->cluster;
	replica->member.epoch = record->epoch;
	replica->member.epoch_owner = replica->member.id;
	if (!wh_replica_save(replica))
		return;
	*self = (struct wh_primary){
		.mirror = { wh_rule_holds(WH_RULE_NEW_EPOCH) ? record->epoch : 0,
			    &replica->survey.recovery, UINT64_MAX, .on_retired = on_retired },
		.recovered_commit = replica->survey.recovery.committed,
		.recovered_end = replica->survey.index.end,
		.elected_us = replica->now_us,
		.doubted_us = WH_NEVER,
		.resigning_us = WH_NEVER,
	};
	wh_list_init(&self->peers);
	wh_flows_begin(replica);
	replica->role = WH_IS_PRIMARY;
	wh_control_log_at(replica->base, WH_LOG_INFO, "this node is taking over, in epoch %" PRIu64,
			  record->epoch);
}

void wh_primary_step_down(struct wh_replica *replica, const char *why)
{
	if (replica->primary.store != NULL) {
		wh_replica_halt(replica, WH_REPLICA_RESTART,
				"this node is no longer the primary: %s", why);
		return;
	}
	wh_control_log_at(replica->base, WH_LOG_WARNING, "this node does not take over: %s", why);
	wh_peers_close(replica);
	replica->role = WH_IS_STANDBY;
	replica->standby.restrained_until_us = replica->now_us + WH_SILENCE_US;
	wh_standby_on_new_primary(replica);
}

bool wh_primary_is_serving(const struct wh_replica *replica)
{
	return replica->role == WH_IS_PRIMARY && replica->primary.has_served &&
	       replica->primary.resigning_us == WH_NEVER;
}

/* A primary that the others cannot reach lets its lease lapse, so that they can go on without it.
 */
bool wh_primary_wants_lease(const struct wh_replica *replica)
{
	unsigned count = 1;

	if (replica->role != WH_IS_PRIMARY)
		return false;
	WH_LIST_FOR_EACH(link, &replica->primary.peers)
		count += wh_peer_of(link)->state >= WH_PEER_ACCEPTED &&
			 wh_replica_since_us(replica, wh_peer_of(link)->heard_us) < UNHEARD_US;
	return count >= replica->election.record.min_copies ||
	       wh_replica_since_us(replica, replica->primary.elected_us) < WH_SILENCE_US;
}

/* Counts this node, and the peers that have accepted its epoch. */
static unsigned count_nodes(const struct wh_replica *replica, bool only_whole)
{
	unsigned count = 1;

	WH_LIST_FOR_EACH(link, &replica->primary.peers)
		count += wh_peer_of(link)->state >= WH_PEER_ACCEPTED &&
			 (!only_whole || wh_peer_of(link)->hello.is_whole);
	return count;
}

/* Another node's WAL may be later by a write that was never committed. But it may also be that this
 * node's disk has lost a confirmed one, or that etcd has been rolled back. */
static bool yield_to_later_wal(struct wh_replica *replica)
{
	struct wh_cluster_record record = replica->election.record;
	struct wh_wal_position end = replica->primary.recovered_end;
	const struct wh_peer *latest = NULL;

	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		const struct wh_peer *peer = wh_peer_of(link);

		if (peer->hello.is_whole && wh_position_precedes(end, peer->hello.end)) {
			end = peer->hello.end;
			latest = peer;
		}
	}
	if (latest == NULL || !wh_rule_holds(WH_RULE_LATEST_WAL))
		return false;
	/* The set of a cluster that is being restored is only the latest copy found so far. */
	if (record.witnesses > 0)
		wh_record_node(&record, wh_replica_name(replica))->is_in_sync = false;
	wh_record_enlist(&record, &latest->hello.identity);
	wh_record_appoint(&record, latest->hello.identity.name);
	wh_election_propose(replica, &record);
	return true;
}

static bool has_heard_others(const struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;

	if (count_nodes(replica, true) < record->witnesses && wh_rule_holds(WH_RULE_WITNESSES))
		return false;
	if (!wh_rule_holds(WH_RULE_HEAR_OTHERS))
		return true;
	if (count_nodes(replica, false) < record->min_copies)
		return false;
	if (wh_replica_since_us(replica, replica->primary.elected_us) >= WH_SILENCE_US)
		return true;
	for (unsigned at = 0; at < record->node_count; at++) {
		const char *name = record->nodes[at].identity.name;

		if ((record->nodes[at].is_in_sync || record->witnesses > 0) &&
		    !wh_replica_is_named(replica, name) && wh_peer_find(replica, name) == NULL)
			return false;
	}
	return true;
}

static void open_store(struct wh_replica *replica)
{
	struct wh_primary *self = &replica->primary;
	struct wh_store_settings settings = replica->settings.store;
	uint64_t busy_us = replica->survey.index.definitions_by_id.count * BUSY_US_PER_DEFINITION;
	char error[WH_STORE_ERROR_BYTES];

	wh_peers_send_heartbeat(replica, (uint32_t)(busy_us / WH_MILLISECOND_US));
	replica->links->ops->flush(replica->links);
	settings.mirror = &self->mirror;
	self->store = replica->settings.open_store(replica->settings.context, &settings, error);
	if (self->store == NULL)
		wh_replica_halt(replica, WH_REPLICA_EXIT, "%s", error);
	wh_idmap_clear(&replica->survey.ends.map, replica->heap);
	self->committed_us = self->complete_us = replica->now_us;
	replica->is_due = true;
}

static void advance_candidate(struct wh_replica *replica)
{
	const struct wh_election *election = &replica->election;

	if (election->proposes != WH_NO_PROPOSAL || replica->base->is_stopping)
		return;
	if (election->text[0] == '\0') {
		wh_primary_step_down(replica, "etcd has lost the record");
	} else if (yield_to_later_wal(replica) || !has_heard_others(replica)) {
		return;
	} else if (election->record.witnesses > 0) {
		struct wh_cluster_record record = election->record;

		record.witnesses = 0;
		wh_election_propose(replica, &record);
	} else {
		open_store(replica);
	}
}

const struct wh_peer *wh_primary_successor(const struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;
	const struct wh_peer *best = NULL;

	for (unsigned at = 0; at < record->node_count; at++) {
		const struct wh_peer *peer = wh_in_sync_peer(replica, &record->nodes[at]);

		if (peer == NULL || !peer->report.can_serve)
			continue;
		if (strcmp(peer->hello.identity.name, replica->primary.successor) == 0)
			return peer;
		if (best == NULL || peer->report.free_bytes > best->report.free_bytes)
			best = peer;
	}
	return best;
}

static void choose(struct wh_primary *self, const char *successor)
{
	snprintf(self->successor, sizeof(self->successor), "%s", successor);
}

bool wh_primary_switch_over(struct wh_replica *replica, const char *name)
{
	const struct wh_cluster_node *node = wh_record_node(&replica->election.record, name);
	const struct wh_peer *peer = node != NULL ? wh_in_sync_peer(replica, node) : NULL;

	if (peer == NULL || !peer->report.can_serve || !wh_primary_is_serving(replica) ||
	    replica->election.health != WH_ETCD_OK || replica->request != WH_REPLICA_RUN)
		return false;
	wh_control_log_at(replica->base, WH_LOG_INFO, "switching over to node '%s'", name);
	choose(&replica->primary, name);
	replica->request = WH_REPLICA_SWITCH_OVER;
	return true;
}

void wh_primary_resign(struct wh_replica *replica, const char *successor)
{
	choose(&replica->primary, successor);
	replica->primary.resigning_us = replica->now_us;
	replica->primary.awaits_peer = false;
	wh_replica_hurry(replica);
}

static void advance_resignation(struct wh_replica *replica)
{
	struct wh_primary *self = &replica->primary;
	struct wh_cluster_record record = replica->election.record;
	const struct wh_peer *peer = wh_peer_find(replica, self->successor);
	uint64_t waited_us = wh_replica_since_us(replica, self->resigning_us);

	if (waited_us >= WH_SILENCE_US || replica->election.text[0] == '\0') {
		wh_primary_step_down(replica, "it has resigned, though etcd has not taken note");
		return;
	}
	if (self->has_resigned || replica->election.proposes != WH_NO_PROPOSAL)
		return;
	if (self->store != NULL && peer != NULL && waited_us < LAST_WRITE_US) {
		struct wh_wal_state wal = wh_store_wal(self->store);

		if (!wh_ship_has_synced(peer,
					wal.write_end.segment != 0 ? wal.write_end : wal.synced))
			return;
	}
	record.epoch = WH_MAX(record.epoch, self->epoch_seen);
	/* The successor would otherwise wait for this node to start again. */
	if (!wh_replica_is_named(replica, self->successor) &&
	    wh_in_sync_present(replica, &record) > record.min_copies)
		wh_record_drop(&record, wh_replica_name(replica));
	wh_record_appoint(&record, self->successor);
	wh_election_propose(replica, &record);
	self->has_resigned = true;
}

static void watch_health(struct wh_replica *replica)
{
	const char *why = NULL;

	if (wh_store_status(replica->primary.store).is_failing || replica->primary.has_failed_read)
		why = "its disk is failing";
	else if (wh_replica_since_us(replica, replica->client_link_down_us) >= WH_SILENCE_US)
		why = "its link to the clients is down";
	replica->primary.has_failed_read = false;
	replica->primary.wants_relief = replica->election.health == WH_ETCD_UNREACHABLE &&
					(why != NULL || replica->primary.mirror.lacks_copies);

	const struct wh_peer *successor = why != NULL ? wh_primary_successor(replica) : NULL;

	if (successor == NULL || replica->election.health != WH_ETCD_OK)
		return;
	wh_control_log_at(replica->base, WH_LOG_WARNING, "this node hands over to '%s', because %s",
			  successor->hello.identity.name, why);
	wh_primary_resign(replica, successor->hello.identity.name);
}

/* Returns the latest time at which the standbys ruled out another primary. One would need the whole
 * set to accept it first, or at least min_copies nodes. */
static uint64_t confirmed_by_peers_us(const struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;
	unsigned needed = WH_MAX(record->node_count, record->min_copies + 1) - record->min_copies;
	uint64_t by_set_us = replica->base->now_us, by_count_us = 0;

	for (unsigned at = 0; at < record->node_count; at++) {
		const char *name = record->nodes[at].identity.name;
		const struct wh_peer *peer = wh_peer_find(replica, name);
		uint64_t heard_us = peer != NULL ? peer->heard_real_us : 0;
		unsigned as_late = 0;

		if (record->nodes[at].is_in_sync && !wh_replica_is_named(replica, name))
			by_set_us = WH_MIN(by_set_us, heard_us);
		WH_LIST_FOR_EACH(link, &replica->primary.peers)
			as_late += wh_peer_of(link)->state >= WH_PEER_ACCEPTED &&
				   wh_peer_of(link)->heard_real_us >= heard_us;
		if (as_late >= needed)
			by_count_us = WH_MAX(by_count_us, heard_us);
	}
	return WH_MAX(by_set_us, by_count_us);
}

static void watch_place(struct wh_replica *replica)
{
	struct wh_primary *self = &replica->primary;

	self->confirmed_real_us = WH_MAX(self->confirmed_real_us, confirmed_by_peers_us(replica));
	if (replica->base->now_us < self->confirmed_real_us + WH_SILENCE_US)
		self->doubted_us = WH_NEVER;
	else if (self->doubted_us == WH_NEVER)
		self->doubted_us = replica->now_us;
	else if (wh_replica_since_us(replica, self->doubted_us) >= DOUBT_US)
		wh_primary_step_down(replica,
				     "it hears neither etcd nor enough of the other nodes");
}

static void advance_store(struct wh_replica *replica)
{
	struct wh_primary *self = &replica->primary;

	WH_LIST_FOR_EACH(link, &self->peers) {
		if (wh_peer_of(link)->state >= WH_PEER_ACCEPTED)
			wh_ship_advance(wh_peer_of(link));
	}
	if (self->resigning_us != WH_NEVER)
		return;
	wh_in_sync_commit(replica);
	wh_in_sync_review(replica);
	watch_health(replica);
	if (self->has_served || !wh_store_wal(self->store).is_opened)
		return;
	self->has_served = true;
	wh_control_log(replica->base,
		       "this node is the primary of epoch %" PRIu64 ", with %u in sync",
		       replica->member.epoch, wh_record_set_size(&replica->election.record));
	wh_peers_send_heartbeat(replica, 0);
}

void wh_primary_advance(struct wh_replica *replica)
{
	struct wh_primary *self = &replica->primary;

	wh_peers_receive(replica);
	if (self->epoch_seen >= replica->member.epoch && self->resigning_us == WH_NEVER) {
		wh_control_log_at(replica->base, WH_LOG_WARNING,
				  "a standby has accepted epoch %" PRIu64 " from another node",
				  self->epoch_seen);
		wh_primary_resign(replica, wh_replica_name(replica));
	}
	if (self->store != NULL)
		advance_store(replica);
	if (self->resigning_us != WH_NEVER)
		advance_resignation(replica);
	else if (self->store == NULL)
		advance_candidate(replica);
	if (replica->role != WH_IS_PRIMARY)
		return;
	if (wh_replica_since_us(replica, self->heartbeat_us) >= WH_HEARTBEAT_US)
		wh_peers_send_heartbeat(replica, 0);
	wh_flows_advance(replica);
	watch_place(replica);
}
