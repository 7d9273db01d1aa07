/* Sends a peer the WAL, in order. A peer that has all that is committed gets each write from
 * memory, while the primary's own disk takes it. Anything else is read back from that disk.
 *
 * A peer that may have every commit lacks at most one write in each segment, and gets those as they
 * were first written, so its copy stays whole. Any other peer joins: its copy is marked as partial
 * until it has the WAL and a checkpoint. */
#include "control/replica/private.h"

static struct wh_store *store_of(const struct wh_peer *peer)
{
	return peer->replica->primary.store;
}

size_t wh_ship_step_bytes(const struct wh_wal_state *wal)
{
	return WH_MIN(wh_block_footprint(2 * wal->block_bytes), WH_REPL_DATA_BYTES_MAX);
}

static void on_read(struct wh_disk_request *request)
{
	struct wh_peer_read *read = WH_CONTAINER_OF(request, struct wh_peer_read, request);
	struct wh_replica *replica = read->replica;

	if (read->at.segment != 0)
		wh_store_unpin(replica->primary.store, read->at.segment);
	read->is_done = replica->is_due = true;
	if (read->peer == NULL)
		wh_heap_free(replica->heap, read);
}

void wh_ship_read(struct wh_peer *peer, enum wh_repl_lane lane, struct wh_wal_position at,
		  size_t bytes)
{
	struct wh_replica *replica = peer->replica;
	struct wh_peer_read *read =
		wh_heap_alloc(replica->heap, sizeof(*read) + WH_DISK_ALIGNMENT + bytes);

	*read = (struct wh_peer_read){ replica, peer, at,
				       .piece = { wh_disk_align(read + 1), bytes },
				       .request = { WH_DISK_READ, .offset = at.offset,
						    .pieces = &read->piece, .piece_count = 1,
						    .done = on_read } };
	wh_store_file_name(read->request.name, at.segment);
	if (at.segment != 0)
		wh_store_pin(store_of(peer), at.segment);
	peer->lanes[lane].read = read;
	replica->disk->ops->submit(replica->disk, &read->request);
}

void wh_ship_end_read(struct wh_peer *peer, enum wh_repl_lane lane)
{
	struct wh_peer_read *read = peer->lanes[lane].read;

	if (read != NULL && read->is_done)
		wh_heap_free(peer->replica->heap, read);
	else if (read != NULL)
		read->peer = NULL;
	peer->lanes[lane].read = NULL;
}

void wh_ship_fail_read(struct wh_peer *peer)
{
	peer->conn.fault = "the primary's disk fails to read a file that is to be copied";
	peer->replica->primary.has_failed_read = true;
}

static void forget_missing(struct wh_peer *peer)
{
	wh_heap_free(peer->replica->heap, peer->missing);
	peer->missing = NULL;
	peer->missing_at = peer->missing_count = peer->missing_bytes = 0;
}

void wh_ship_free(struct wh_peer *peer)
{
	wh_ship_end_read(peer, WH_LANE_WAL);
	forget_missing(peer);
}

static uint64_t bytes_lacking(const struct wh_peer *peer, uint64_t segment)
{
	uint64_t bytes = wh_store_segment_bytes(store_of(peer), segment);

	return bytes - WH_MIN(wh_ends_get(&peer->ends, segment), bytes);
}

static void list_missing(struct wh_peer *peer)
{
	forget_missing(peer);
	peer->missing =
		wh_store_list_segments(store_of(peer), peer->sent.segment, &peer->missing_count);
	for (size_t at = 0; at < peer->missing_count; at++)
		peer->missing_bytes += bytes_lacking(peer, peer->missing[at]);
}

static void send_wal(struct wh_peer *peer, const struct wh_wal_state *wal,
		     struct wh_wal_position at, struct wh_bytes bytes, bool then_sync)
{
	wh_peer_send(peer,
		     (struct wh_repl_head){ WH_REPL_WAL, then_sync,
					    wal->is_reused && at.segment == wal->write_at.segment,
					    .at = at, .value = wal->segment_bytes },
		     bytes);
	peer->sent = (struct wh_wal_position){ at.segment, at.offset + bytes.size };
	peer->is_unsynced = !then_sync;
	wh_ends_put(&peer->ends, peer->replica->heap, peer->sent);
}

/* A frame is copied whole into the link, so the store may free or reuse the pieces at any time. */
static void send_from_memory(struct wh_peer *peer, const struct wh_wal_state *wal)
{
	struct wh_wal_position at = wal->write_at;
	uint64_t has = WH_MAX(wh_ends_get(&peer->ends, at.segment), at.offset);
	uint64_t piece_end = at.offset;

	for (const struct wh_disk_piece *piece = wal->pieces;
	     piece < wal->pieces + wal->piece_count; piece++) {
		for (piece_end += piece->bytes; has < piece_end; has = peer->sent.offset) {
			size_t bytes = WH_MIN(piece_end - has, wh_ship_step_bytes(wal));

			if (!wh_peer_has_room(peer, WH_LANE_WAL, bytes))
				return;
			send_wal(peer, wal, (struct wh_wal_position){ at.segment, has },
				 wh_bytes_of(piece->data + piece->bytes - (piece_end - has), bytes),
				 has + bytes == wal->write_end.offset);
		}
	}
	peer->sent = wal->write_end;
}

/* Returns false while the read, or the room for it, has to be awaited. */
static bool send_read(struct wh_peer *peer, const struct wh_wal_state *wal)
{
	const struct wh_peer_read *read = peer->lanes[WH_LANE_WAL].read;
	size_t bytes = read->piece.bytes;

	if (!read->is_done || !wh_peer_has_room(peer, WH_LANE_WAL, bytes))
		return false;
	/* A power cut may have shortened the file by the zeroes after its last block. */
	if (read->request.result < 0 || wh_block_footprint((size_t)read->request.result) != bytes) {
		wh_ship_fail_read(peer);
		return false;
	}
	memset(read->piece.data + read->request.result, 0, bytes - (size_t)read->request.result);
	/* A segment that was retired meanwhile may already be queued for removal. */
	if (wh_store_segment_bytes(store_of(peer), read->at.segment) > 0)
		send_wal(peer, wal, read->at, wh_bytes_of(read->piece.data, bytes),
			 read->ends_segment);
	peer->missing_bytes -= WH_MIN(bytes, peer->missing_bytes);
	wh_ship_end_read(peer, WH_LANE_WAL);
	return true;
}

/* Starts to read the next part that the peer lacks, or passes over a segment that needs none. */
static void read_next(struct wh_peer *peer, const struct wh_wal_state *wal)
{
	if (peer->missing_at == peer->missing_count)
		list_missing(peer);

	uint64_t segment = peer->missing[peer->missing_at], left = bytes_lacking(peer, segment);
	struct wh_wal_position at = { segment, wh_ends_get(&peer->ends, segment) };

	if (left > 0) {
		wh_ship_read(peer, WH_LANE_WAL, at, WH_MIN(left, wh_ship_step_bytes(wal)));
		peer->lanes[WH_LANE_WAL].read->ends_segment = left <= wh_ship_step_bytes(wal);
		return;
	}
	at.offset = wh_store_segment_bytes(store_of(peer), segment);
	if (wh_position_precedes(peer->sent, at))
		peer->sent = at;
	peer->is_unsynced = false;
	peer->missing_at++;
}

static void send_all(struct wh_peer *peer, const struct wh_wal_state *wal)
{
	for (;;) {
		if (peer->lanes[WH_LANE_WAL].read != NULL && !send_read(peer, wal))
			return;
		if (wal->piece_count > 0 && !wh_position_precedes(peer->sent, wal->committed))
			break;
		if (!wh_position_precedes(peer->sent, wal->synced))
			break;
		read_next(peer, wal);
	}
	if (peer->missing != NULL)
		forget_missing(peer);
	if (wal->piece_count > 0)
		send_from_memory(peer, wal);
}

/* A new primary cannot tell whether its last writes were committed. A copy that lacks no others
 * stays whole, since it may be needed to show what was, if etcd or a disk has been rolled back. */
static bool may_have_every_commit(const struct wh_peer *peer, const struct wh_wal_state *wal)
{
	const struct wh_replica *replica = peer->replica;
	bool is_unsure = !wal->is_opened && (wh_rule_holds(WH_RULE_KEEP_WHOLE) ||
					     wh_in_sync_awaits(replica, peer->hello.identity.id));

	return peer->hello.is_whole &&
	       !wh_position_precedes(peer->hello.end, is_unsure ? replica->primary.recovered_commit
								: wal->committed);
}

/* Whether the peer knows of a commit, from an earlier epoch, that this node's WAL lacks. */
static bool has_lost_commits(const struct wh_peer *peer)
{
	const struct wh_primary *primary = &peer->replica->primary;
	struct wh_wal_position committed = peer->hello.committed;

	return committed.segment >> WH_EPOCH_SHIFT < primary->mirror.epoch &&
	       wh_position_precedes(primary->recovered_end, committed);
}

static void begin(struct wh_peer *peer, const struct wh_wal_state *wal)
{
	struct wh_replica *replica = peer->replica;

	if (has_lost_commits(peer)) {
		peer->conn.fault = "it has confirmed messages that the primary lacks, so its copy "
				   "is set aside";
		peer->is_set_aside = true;
		return;
	}
	if (may_have_every_commit(peer, wal)) {
		bool has_them = wh_in_sync_awaits(replica, peer->hello.identity.id) ||
				!wh_position_precedes(peer->hello.end, wal->committed);

		peer->state = has_them ? WH_PEER_READY : WH_PEER_SHORT;
		peer->has_checkpoint = true;
		peer->checkpoint = peer->hello.checkpoint;
		peer->sent.segment = peer->checkpoint.segment;
	} else {
		peer->state = WH_PEER_CLEARING;
		if (wh_rule_holds(WH_RULE_JOINING))
			peer->hello.identity.id = wh_replica_new_id(replica);
		wh_peer_send(
			peer,
			(struct wh_repl_head){ WH_REPL_JOIN, .value = peer->hello.identity.id },
			wh_text(""));
		list_missing(peer);
		wh_control_log_at(replica->base, WH_LOG_INFO,
				  "node '%s' is joining, and has under %zu MiB to copy",
				  peer->hello.identity.name,
				  (size_t)(peer->missing_bytes / WH_MIB) + 1);
	}
	WH_IDMAP_FOR_EACH(slot, &peer->ends.map) {
		if (slot->key != wal->write_at.segment &&
		    wh_store_segment_bytes(store_of(peer), slot->key) == 0)
			wh_housekeeping_retire(peer, slot->key);
	}
}

static void advance_join(struct wh_peer *peer, const struct wh_wal_state *wal)
{
	bool is_kept = wh_peer_is_idle(peer, WH_LANE_HOUSEKEEPING);

	if (peer->state == WH_PEER_CLEARING && wh_peer_is_idle(peer, WH_LANE_WAL) && is_kept &&
	    wh_list_empty(&peer->removals)) {
		peer->state = WH_PEER_COPYING;
		peer->credit_bytes = (int64_t)wal->segment_bytes;
	} else if (peer->state == WH_PEER_COPYING &&
		   !wh_position_precedes(peer->sent, wal->committed)) {
		peer->state = WH_PEER_CAUGHT_UP;
	} else if (peer->state == WH_PEER_CAUGHT_UP && peer->has_checkpoint && is_kept &&
		   !peer->is_unsynced && wh_peer_has_room(peer, WH_LANE_WAL, 0)) {
		peer->state = WH_PEER_JOINED;
		wh_peer_send(peer, (struct wh_repl_head){ WH_REPL_JOINED }, wh_text(""));
		peer->joined_bytes = peer->lanes[WH_LANE_WAL].sent_bytes;
	} else if ((peer->state == WH_PEER_JOINED &&
		    peer->lanes[WH_LANE_WAL].done_bytes >= peer->joined_bytes) ||
		   (peer->state == WH_PEER_SHORT && wh_ship_has_synced(peer, wal->committed))) {
		peer->state = WH_PEER_READY;
	} else {
		return;
	}
	peer->replica->is_due = true;
}

void wh_ship_advance(struct wh_peer *peer)
{
	struct wh_wal_state wal = wh_store_wal(store_of(peer));

	if (peer->state == WH_PEER_ACCEPTED && wh_peer_has_room(peer, WH_LANE_WAL, 0))
		begin(peer, &wal);
	if (peer->state >= WH_PEER_COPYING)
		send_all(peer, &wal);
	if (peer->state >= WH_PEER_CLEARING) {
		advance_join(peer, &wal);
		wh_housekeeping_advance(peer, &wal);
	}
	if (peer->conn.fault != NULL)
		wh_peer_close(peer, peer->conn.fault);
}

bool wh_ship_has_synced(const struct wh_peer *peer, struct wh_wal_position end)
{
	return peer->state >= WH_PEER_CAUGHT_UP && !wh_position_precedes(peer->sent, end) &&
	       wh_peer_is_idle(peer, WH_LANE_WAL);
}

uint64_t wh_ship_lag_bytes(const struct wh_peer *peer)
{
	const struct wh_peer_lane *lane = &peer->lanes[WH_LANE_WAL];

	return peer->missing_bytes + lane->sent_bytes - lane->done_bytes;
}
