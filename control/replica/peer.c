/* The primary's links to the other nodes: greeting them, and taking in what they say. */
#include <stdio.h>

#include "control/replica/private.h"

/* A commit does not wait for housekeeping, or at first for a peer that is copying. */
#define STUCK_US_MAX (10 * WH_SECOND_US)

/* A peer that copies earns this much credit at most, so commits never run far ahead of it. */
#define CREDIT_BYTES_MAX ((int64_t)(64 * WH_MIB))

void wh_peers_accept(struct wh_replica *replica)
{
	const struct wh_cluster_record *record = &replica->election.record;
	struct wh_repl_greeting greeting = {
		.version = WH_REPL_VERSION,
		.is_primary =
			replica->role == WH_IS_PRIMARY && replica->primary.resigning_us == WH_NEVER,
		.is_restoring = record->witnesses > 0,
		.cluster = replica->member.cluster,
		.id = replica->member.id,
		.epoch = replica->member.epoch,
	};

	for (struct wh_link *link; (link = replica->links->ops->accept(replica->links)) != NULL;) {
		struct wh_repl_conn conn = { replica->links, link, replica->heap };

		wh_repl_send(&conn, (struct wh_repl_head){ WH_REPL_GREETING },
			     wh_bytes_of(&greeting, sizeof(greeting)));
		if (!greeting.is_primary) {
			wh_repl_close(&conn);
			continue;
		}

		struct wh_peer *peer = wh_heap_alloc(replica->heap, sizeof(*peer));

		*peer = (struct wh_peer){ .replica = replica,
					  .conn = conn,
					  .report.free_bytes = WH_DISK_UNKNOWN_BYTES,
					  .heard_us = replica->now_us,
					  .heard_real_us = replica->base->now_us };
		wh_list_init(&peer->removals);
		wh_list_append(&replica->primary.peers, &peer->link);
	}
}

void wh_peer_close(struct wh_peer *peer, const char *why)
{
	struct wh_replica *replica = peer->replica;
	char text[WH_REPL_TEXT_BYTES];

	if (why != NULL) {
		/* A peer that is refused comes back several times a second, and logs it itself. */
		if (peer->state == WH_PEER_GREETED && peer->conn.fault != NULL)
			wh_control_log_at(
				replica->base, WH_LOG_WARNING,
				"the link to a node that has not said its name is closed: %s", why);
		else if (peer->state > WH_PEER_ACCEPTED || peer->conn.fault != NULL)
			wh_control_log_at(replica->base, WH_LOG_WARNING,
					  "the link to node '%s' is closed: %s",
					  peer->hello.identity.name, why);
		snprintf(text, sizeof(text), "it has closed the link, and says of this node: %s",
			 why);
		wh_repl_send(&peer->conn,
			     (struct wh_repl_head){ WH_REPL_REFUSAL, .value = peer->is_set_aside },
			     wh_text(text));
	}
	wh_repl_close(&peer->conn);
	wh_housekeeping_free(peer);
	wh_ship_free(peer);
	wh_flows_free_queue(peer);
	wh_idmap_clear(&peer->ends.map, replica->heap);
	wh_list_remove(&peer->link);
	wh_heap_free(replica->heap, peer);
	replica->is_due = true;
}

void wh_peers_close(struct wh_replica *replica)
{
	while (!wh_list_empty(&replica->primary.peers))
		wh_peer_close(wh_peer_of(replica->primary.peers.next), NULL);
}

static struct wh_peer *find(const struct wh_replica *replica, const char *name)
{
	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		struct wh_peer *peer = wh_peer_of(link);

		if (peer->conn.fault == NULL && strcmp(peer->hello.identity.name, name) == 0)
			return peer;
	}
	return NULL;
}

struct wh_peer *wh_peer_find(const struct wh_replica *replica, const char *name)
{
	struct wh_peer *peer = find(replica, name);

	return peer != NULL && peer->state >= WH_PEER_ACCEPTED ? peer : NULL;
}

static bool has_place_for(const struct wh_replica *replica, const char *name)
{
	const struct wh_cluster_record *record = &replica->election.record;
	unsigned count = record->node_count;

	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		const struct wh_peer *peer = wh_peer_of(link);

		count += peer->state > WH_PEER_GREETED &&
			 wh_record_node(record, peer->hello.identity.name) == NULL;
	}
	return count < WH_NODES_MAX || wh_record_node(record, name) != NULL;
}

/* A record in which two nodes have one id is not valid, and no node could read it again. */
static bool has_id_of_another(const struct wh_replica *replica,
			      const struct wh_node_identity *identity)
{
	const struct wh_cluster_record *record = &replica->election.record;

	for (unsigned at = 0; at < record->node_count; at++) {
		const struct wh_node_identity *other = &record->nodes[at].identity;

		if (other->id == identity->id && strcmp(other->name, identity->name) != 0)
			return true;
	}
	return false;
}

/* Returns NULL, or why the peer is refused. */
static const char *on_hello(struct wh_peer *peer, const struct wh_repl_hello *hello)
{
	struct wh_replica *replica = peer->replica;
	const struct wh_node_identity *identity = &hello->identity;
	struct wh_peer *same = find(replica, identity->name);

	if (hello->version != WH_REPL_VERSION)
		return "it speaks a version of the protocol that the primary does not";
	if (wh_replica_is_named(replica, identity->name) ||
	    (same != NULL && strcmp(same->hello.identity.address, identity->address) != 0))
		return "another node has its name; give each its own --node-name";
	if (has_id_of_another(replica, identity))
		return "its data directory is another node's; give it an empty one";
	if (!has_place_for(replica, identity->name))
		return "the cluster has no room for more nodes; see forget_cluster_node";
	if (same != NULL)
		same->conn.fault = "it has connected again";
	peer->hello = *hello;
	peer->state = hello->segment_count > 0 ? WH_PEER_LISTING : WH_PEER_ACCEPTED;
	return NULL;
}

static void on_segments(struct wh_peer *peer, const struct wh_repl_frame *frame)
{
	const struct wh_wal_position *ends = frame->payload;
	size_t count = frame->head.bytes / sizeof(*ends);

	if (count > peer->hello.segment_count - peer->listed_count) {
		peer->conn.fault = "it listed more segments than it has";
		return;
	}
	for (size_t at = 0; at < count; at++)
		wh_ends_put(&peer->ends, peer->replica->heap, ends[at]);
	peer->listed_count += count;
	if (peer->listed_count == peer->hello.segment_count)
		peer->state = WH_PEER_ACCEPTED;
}

static void on_report(struct wh_peer *peer, const struct wh_repl_report *report)
{
	struct wh_replica *replica = peer->replica;

	for (unsigned at = 0; at < WH_LANES; at++) {
		struct wh_peer_lane *lane = &peer->lanes[at];
		uint64_t done_bytes = report->done_bytes[at];

		if (done_bytes < lane->done_bytes || done_bytes > lane->sent_bytes) {
			peer->conn.fault = "it answered what it was not sent";
			return;
		}
		if (done_bytes > lane->done_bytes)
			lane->progress_us = replica->now_us;
		peer->credit_bytes =
			WH_MIN(peer->credit_bytes + (int64_t)(done_bytes - lane->done_bytes),
			       CREDIT_BYTES_MAX);
		lane->done_bytes = done_bytes;
	}
	peer->report = *report;
	peer->heard_real_us =
		WH_MAX(peer->heard_real_us, WH_MIN(report->time_us, replica->base->now_us));
}

/* Returns NULL, or why the peer is refused. */
static const char *on_frame(struct wh_peer *peer, const struct wh_repl_frame *frame)
{
	struct wh_replica *replica = peer->replica;
	enum wh_repl_type type = frame->head.type;

	peer->heard_us = replica->now_us;
	if (type == WH_REPL_HELLO && peer->state == WH_PEER_GREETED)
		return on_hello(peer, frame->payload);
	if (type == WH_REPL_STALE && peer->state == WH_PEER_GREETED)
		replica->primary.epoch_seen =
			WH_MAX(replica->primary.epoch_seen, frame->head.value);
	else if (type == WH_REPL_SEGMENTS && peer->state == WH_PEER_LISTING)
		on_segments(peer, frame);
	else if (type == WH_REPL_REPORT && peer->state >= WH_PEER_ACCEPTED)
		on_report(peer, frame->payload);
	else if (type == WH_REPL_SWITCH && peer->state >= WH_PEER_ACCEPTED)
		wh_primary_switch_over(replica, frame->payload);
	else
		peer->conn.fault = "it sent a frame out of turn";
	return NULL;
}

uint64_t wh_peer_stuck_us(const struct wh_peer *peer, enum wh_repl_lane lane)
{
	return wh_peer_is_idle(peer, lane)
		       ? 0
		       : wh_replica_since_us(peer->replica, peer->lanes[lane].progress_us);
}

static const char *receive(struct wh_peer *peer)
{
	const char *why = NULL;

	for (struct wh_repl_frame *frame;
	     why == NULL && (frame = wh_repl_receive(&peer->conn)) != NULL;) {
		why = on_frame(peer, frame);
		wh_heap_free(peer->replica->heap, frame);
	}
	if (why != NULL || (why = wh_repl_error(&peer->conn)) != NULL)
		return why;
	if (wh_replica_since_us(peer->replica, peer->heard_us) >= WH_SILENCE_US)
		return "it has fallen silent";
	if (WH_MAX(wh_peer_stuck_us(peer, WH_LANE_WAL),
		   wh_peer_stuck_us(peer, WH_LANE_HOUSEKEEPING)) >= STUCK_US_MAX)
		return "it does not answer the writes; its disk or the network may hang";
	return NULL;
}

void wh_peers_receive(struct wh_replica *replica)
{
	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		const char *why = receive(wh_peer_of(link));

		if (why != NULL)
			wh_peer_close(wh_peer_of(link), why);
	}
	/* A peer's HELLO may have ended an earlier link of the same node. */
	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		if (wh_peer_of(link)->conn.fault != NULL)
			wh_peer_close(wh_peer_of(link), wh_peer_of(link)->conn.fault);
	}
}

void wh_peers_send_heartbeat(struct wh_replica *replica, uint32_t busy_ms)
{
	struct wh_repl_heartbeat heartbeat = {
		.time_us = replica->base->now_us,
		.busy_ms = busy_ms,
		.is_serving = wh_primary_is_serving(replica),
		.lacks_copies = replica->primary.mirror.lacks_copies,
		.wants_relief = replica->primary.wants_relief,
	};

	heartbeat.node_count = (uint8_t)wh_status_of_copies(replica, heartbeat.nodes);
	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		if (wh_peer_of(link)->state > WH_PEER_GREETED)
			wh_repl_send(&wh_peer_of(link)->conn,
				     (struct wh_repl_head){ WH_REPL_HEARTBEAT },
				     wh_bytes_of(&heartbeat, sizeof(heartbeat)));
	}
	replica->primary.heartbeat_us = replica->now_us;
}

bool wh_peer_has_room(const struct wh_peer *peer, enum wh_repl_lane lane, size_t payload_bytes)
{
	uint64_t unanswered = peer->lanes[lane].sent_bytes - peer->lanes[lane].done_bytes;

	return unanswered + sizeof(struct wh_repl_head) + payload_bytes <= WH_REPL_WINDOW_BYTES &&
	       wh_repl_has_room(&peer->conn, payload_bytes);
}

/* If the link has just ended, the frame still counts, and so is never answered. */
void wh_peer_send(struct wh_peer *peer, struct wh_repl_head head, struct wh_bytes payload)
{
	enum wh_repl_lane lane = wh_repl_lane_of(&head);

	if (wh_peer_is_idle(peer, lane))
		peer->lanes[lane].progress_us = peer->replica->now_us;
	peer->lanes[lane].sent_bytes += sizeof(head) + payload.size;
	wh_repl_send(&peer->conn, head, payload);
}
