/* Runs recovery, finds the end of each segment, and checks every record in the whole WAL. */
#include "control/fsck/private.h"

static void on_recovery_damage(void *fsck, struct wh_wal_position at, const char *what)
{
	wh_fsck_add_damage(fsck, at, what);
}

static void on_walk_damage(void *fsck, struct wh_wal_position at, const char *what,
			   struct wh_bytes remains)
{
	(void)remains;
	wh_fsck_add_damage(fsck, at, what);
}

/* Without a checkpoint, the store's id comes from the newest segment with a valid first head. */
static void identify_store(struct wh_fsck *fsck)
{
	struct wh_recovery *recovery = &fsck->recovery;

	for (size_t at = recovery->segment_count; at-- > 0 && fsck->index.store == 0;) {
		struct wh_scanner scanner = wh_recovery_scanner(recovery, recovery->segments[at]);
		const struct wh_block_head *head = wh_scanner_head(&scanner, 0);

		if (head != NULL) {
			fsck->index.store = head->store;
			recovery->version = WH_MAX(recovery->version, head->version);
		}
		wh_scanner_free(&scanner);
	}
}

static void find_ends(struct wh_fsck *fsck, bool is_recovered)
{
	struct wh_recovery chain = fsck->recovery;
	uint64_t *chain_ends =
		wh_heap_zalloc(fsck->heap, chain.segment_count * sizeof(*chain_ends));
	bool is_newest = true;

	chain.on_damage = NULL; /* recovery has already reported all that matters */
	if (!fsck->checkpoint_is_sound)
		chain.checkpoint = (struct wh_wal_position){ 0 };
	if (!is_recovered)
		wh_recovery_find_ends(&chain, chain_ends);
	fsck->recovery.version = chain.version;
	fsck->ends = wh_heap_alloc(fsck->heap, chain.segment_count * sizeof(*fsck->ends));
	for (size_t at = chain.segment_count; at-- > 0;) {
		const struct wh_store_segment *segment =
			wh_idmap_get(&fsck->index.segments_by_number, chain.segments[at]);
		struct wh_segment_end end = { chain_ends[at], chain_ends[at] };

		if (chain_ends[at] == WH_UNKNOWN_END)
			end = wh_walk_find_end(&chain, chain.segments[at]);
		if (segment != NULL)
			end.certain = WH_MAX(end.certain, segment->used_bytes);
		/* For an older segment, the successor that would tell if it was torn is gone. */
		end.possible = is_newest ? end.certain : WH_MAX(end.certain, end.possible);
		is_newest &= end.certain == 0;
		fsck->ends[at] = end;
	}
}

enum wh_recovery_outcome wh_fsck_scan(struct wh_fsck *fsck, struct wh_disk *disk,
				      struct wh_heap *heap)
{
	*fsck = (struct wh_fsck){ heap, { disk, &fsck->index, on_recovery_damage, fsck } };
	wh_index_init(&fsck->index, heap);

	struct wh_walk walk = { &fsck->recovery, fsck, .on_damage = on_walk_damage };
	enum wh_recovery_outcome outcome = wh_recover(&fsck->recovery);

	if (outcome == WH_NO_STORE || outcome == WH_NEWER_FORMAT)
		return outcome;
	fsck->checkpoint_is_sound =
		wh_fsck_find_damage(fsck, (struct wh_wal_position){ 0, UINT64_MAX }) == NULL;
	identify_store(fsck);
	find_ends(fsck, outcome == WH_RECOVERED);
	if (fsck->recovery.version > WH_FORMAT_VERSION)
		return WH_NEWER_FORMAT;
	for (size_t at = 0; at < fsck->recovery.segment_count; at++)
		wh_walk_file(&walk, fsck->recovery.segments[at], fsck->ends[at].possible);
	if (outcome == WH_DAMAGED)
		wh_fsck_rebuild(fsck);
	wh_fsck_resolve_definitions(fsck);
	return outcome;
}
