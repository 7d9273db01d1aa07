/* Keeps a peer's directory from growing: sends it each new checkpoint, and then has it remove the
 * segments that the primary has retired. No commit waits for any of this. */
#include "control/replica/private.h"

/* Owner: the control core. */
struct removal {
	struct wh_list link;
	uint64_t segment;
	struct wh_wal_position checkpoint; /* with an older one, recovery would need the segment */
};

void wh_housekeeping_retire(struct wh_peer *peer, uint64_t segment)
{
	struct wh_replica *replica = peer->replica;

	if (wh_idmap_get(&peer->ends.map, segment) == NULL)
		return;

	struct removal *removal = wh_heap_alloc(replica->heap, sizeof(*removal));

	*removal =
		(struct removal){ .segment = segment,
				  .checkpoint = wh_store_wal(replica->primary.store).checkpoint };
	wh_list_append(&peer->removals, &removal->link);
}

static void stop_reading(struct wh_peer *peer)
{
	wh_ship_end_read(peer, WH_LANE_HOUSEKEEPING);
	peer->replica->primary.mirror.checkpoint_readers -= peer->reads_checkpoint;
	peer->reads_checkpoint = false;
	peer->checkpoint_offset = 0;
}

void wh_housekeeping_free(struct wh_peer *peer)
{
	stop_reading(peer);
	while (!wh_list_empty(&peer->removals))
		wh_heap_free(peer->replica->heap,
			     WH_LIST_POP(&peer->removals, struct removal, link));
}

static bool may_remove(const struct wh_peer *peer, const struct wh_wal_state *wal)
{
	if (wh_list_empty(&peer->removals) || peer->checkpoint_offset > 0)
		return false;
	/* A joining copy need not be whole until it has a checkpoint, but must first be marked. */
	if (!peer->has_checkpoint)
		return peer->lanes[WH_LANE_WAL].done_bytes > 0;

	const struct removal *removal = WH_LIST_FIRST(&peer->removals, struct removal, link);

	return wal->is_opened && (!wh_position_precedes(peer->checkpoint, removal->checkpoint) ||
				  !wh_rule_holds(WH_RULE_CHECKPOINT_FIRST));
}

static void send_removal(struct wh_peer *peer, const struct wh_wal_state *wal)
{
	struct removal *removal = WH_LIST_POP(&peer->removals, struct removal, link);
	/* The primary knows the free space only of the nodes in the set. */
	bool may_reuse = wal->keeps_retired && peer->state == WH_PEER_READY &&
			 wh_in_sync_awaits(peer->replica, peer->hello.identity.id);

	wh_peer_send(peer,
		     (struct wh_repl_head){ WH_REPL_REMOVE, .may_reuse = may_reuse,
					    .at = { removal->segment } },
		     wh_text(""));
	wh_idmap_remove(&peer->ends.map, peer->replica->heap, removal->segment);
	wh_heap_free(peer->replica->heap, removal);
}

/* The blocks are checked here, so that a bad sector on this node cannot spoil every copy. */
static void send_part(struct wh_peer *peer, const struct wh_wal_state *wal)
{
	const struct wh_peer_read *read = peer->lanes[WH_LANE_HOUSEKEEPING].read;
	struct wh_wal_position at = read->at;
	struct wh_bytes bytes =
		wh_bytes_of(read->piece.data, (size_t)WH_MAX(read->request.result, 0));

	if (!read->is_done || !wh_peer_has_room(peer, WH_LANE_HOUSEKEEPING, bytes.size))
		return;

	struct wh_checkpoint_part part = wh_checkpoint_part_of(bytes, wal->store, at.offset);

	if (part.bytes == 0 && bytes.size == read->piece.bytes &&
	    bytes.size < WH_REPL_DATA_BYTES_MAX) {
		wh_ship_end_read(peer, WH_LANE_HOUSEKEEPING);
		wh_ship_read(peer, WH_LANE_HOUSEKEEPING, at, WH_REPL_DATA_BYTES_MAX);
		return;
	}
	if (part.bytes == 0) {
		wh_ship_fail_read(peer);
		return;
	}
	wh_peer_send(peer, (struct wh_repl_head){ WH_REPL_CHECKPOINT, .at = at },
		     wh_bytes_of(bytes.data, part.bytes));
	wh_ship_end_read(peer, WH_LANE_HOUSEKEEPING);
	peer->checkpoint_offset += part.bytes;
	if (!part.is_last)
		return;
	peer->has_checkpoint = true;
	peer->checkpoint = part.position;
	stop_reading(peer);
}

static bool needs_checkpoint(const struct wh_peer *peer, const struct wh_wal_state *wal)
{
	return peer->state >= WH_PEER_CAUGHT_UP &&
	       (!peer->has_checkpoint || wh_position_precedes(peer->checkpoint, wal->checkpoint));
}

void wh_housekeeping_advance(struct wh_peer *peer, const struct wh_wal_state *wal)
{
	if (!wh_peer_is_idle(peer, WH_LANE_HOUSEKEEPING) ||
	    !wh_peer_has_room(peer, WH_LANE_HOUSEKEEPING, 0))
		return;
	if (peer->lanes[WH_LANE_HOUSEKEEPING].read != NULL) {
		send_part(peer, wal);
	} else if (may_remove(peer, wal)) {
		send_removal(peer, wal);
	} else if (needs_checkpoint(peer, wal)) {
		peer->replica->primary.mirror.checkpoint_readers += !peer->reads_checkpoint;
		peer->reads_checkpoint = true;
		if (!wal->is_checkpointing)
			wh_ship_read(peer, WH_LANE_HOUSEKEEPING,
				     (struct wh_wal_position){ 0, peer->checkpoint_offset },
				     wh_ship_step_bytes(wal));
	}
}
