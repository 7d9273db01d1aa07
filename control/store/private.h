/* What the files of a running store share. Owner of every struct: the control core. */
#pragma once

#include "control/base/rule.h"
#include "control/store/compactor_batch.h"
#include "control/store/mirror.h"
#include "control/store/rewrite.h"
#include "control/store/snapshot.h"
#include "control/store/zero_fill.h"
#include "dataplane/wal/block.h"

#define WH_STORE_RETRY_US WH_SECOND_US
#define WH_CANDIDATES_MAX 64

/* How many preallocated segments must stay unused: RESERVED by new messages, and FOR_ACKS by the
 * compactor, which frees others by writing. Acks and the store's own records may use the last two:
 * a segment with only those is dead after the next checkpoint, so two can alternate for ever. */
#define WH_PREALLOC_FOR_ACKS 2
#define WH_PREALLOC_RESERVED 4

struct wh_store_writer {
	struct wh_list queued, writing; /* blocks that wait, and those in the current write */
	struct wh_list rewrites;        /* the compactor's blocks, which it may still take back */
	unsigned rewrites_writing;      /* how many blocks at the front of `writing` are those */
	struct wh_wal_position head;    /* for the next block; segment 0 forces a new segment */
	struct wh_disk_request write;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];
	unsigned block_count; /* in the write; one more piece may have zeroes */
	struct wh_zero_fill zero_fill;
	uint64_t head_began_us;
	bool rewrites_start_segment; /* the compactor's next block is to begin a new segment */
	bool is_head_closed;         /* so is any block that comes next */
	bool is_head_reused;         /* its file has the bytes of an earlier segment */

	struct wh_wal_position synced; /* the end of the last write that succeeded */
	bool awaits_commit; /* `writing` is synced here, but perhaps not on the other nodes */
	bool is_applying;   /* `writing` is committed, and is being applied to the index */
	struct wh_bytes unapplied; /* the first block's remaining records; NULL before it begins */

	bool failing, is_opened; /* opened: the OPENED record is committed */
	uint64_t retry_us, written_us;
	uint64_t waiting_since_us; /* for the disk to take the oldest block, or WH_NEVER */
	uint64_t syncs;

	/* For the records of wh_store_append: */
	uint64_t last_lsn, committed_lsn;
	uint64_t uncommitted_bytes;
	struct wh_block *last_own_block; /* holds the last LSN; NULL once that is committed */
};

/* The file of a segment that is not part of the WAL. */
struct wh_pool_file {
	uint64_t number, length;
	uint64_t written_bytes; /* so many at its front are known to have been written */
	bool is_reused;         /* it may have the bytes of an earlier segment */
	struct wh_list link;
};

/* Preallocated segments that the WAL will continue in, and retired ones that it no longer needs. */
struct wh_segment_pool {
	struct wh_list prealloc; /* in order of their numbers */
	struct wh_list retired;  /* the best ones to recycle come last */
	size_t prealloc_count, retired_count;
	uint64_t retired_bytes;
	uint64_t last_number;
	uint64_t busy_until_us; /* the WAL has filled a segment shortly before this */

	struct wh_pool_file *preparing; /* is being created or recycled */
	uint64_t recycled_number;       /* its old number if it is being recycled, or else 0 */
	struct wh_disk_request prepare;
	int error;                                 /* of the last attempt to create a segment */
	uint64_t create_us, recycle_us, remove_us; /* earliest retry of each operation */

	struct wh_pool_file *removing;
	struct wh_disk_request remove;
};

/* One of the two files that alternate at holding the checkpoint. */
struct wh_checkpoint_file {
	uint64_t bytes; /* a lower bound of its length */
	bool may_be_longer;
	bool is_borrowed; /* it was a segment */
};

struct wh_checkpoint_files {
	struct wh_checkpoint_file current, next;
	bool is_busy;       /* a request to replace `next` is in progress */
	bool is_unsynced;   /* a crash could still undo a rename */
	bool has_temp_file; /* an unfinished replacement may exist */
	int error;
	uint64_t retry_us;
	struct wh_disk_request request;
};

/* A position within the subqueue that one of the index's cursors points at. */
struct wh_extent_cursor {
	uint64_t subqueue_id; /* 0 before the first subqueue */
	uint64_t seq, end;
};

struct wh_checkpointer {
	enum {
		WH_CHECKPOINT_IDLE,
		WH_COPYING_SEGMENTS, /* no compacted record may be written while copying */
		WH_COPYING_DEFINITIONS,
		WH_COPYING_NOTES,
		WH_COPYING_SUBQUEUES,
		WH_CHECKPOINT_ENDING,
	} state;
	struct wh_extent_cursor walk;
	struct wh_list blocks;
	uint64_t copied_bytes, written_bytes; /* in `blocks`, and in the file before them */
	bool is_writing;
	struct wh_wal_position position; /* the end of the WAL when the checkpoint began */
	struct wh_disk_request request;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];
	struct wh_checkpoint_files files;

	struct wh_wal_position synced;   /* that of the last synced checkpoint */
	uint64_t bytes, wal_bytes_since; /* the size of that checkpoint, and of the WAL after it */
	uint64_t last_attempt_us;
	bool failing;
};

/* The segments with the lowest ranks, in order. */
struct wh_candidates {
	unsigned count;
	struct wh_candidate {
		uint64_t segment, rank;
	} at[WH_CANDIDATES_MAX];
};

/* A pass over all segments, and what it has found so far. */
struct wh_gc {
	bool is_due, is_running;
	uint64_t next_us;
	uint64_t used_bytes;
	uint64_t dead_bytes;             /* in segments that are worth compacting */
	struct wh_candidates sources;    /* those segments, by live bytes */
	struct wh_candidates unmeasured; /* segments that measuring might show to be worth it */
};

/* A search for streams' messages that lie among others. A run is a stream's consecutive extents in
 * one segment. */
struct wh_gatherer {
	struct wh_gather_scan {
		uint64_t stream, seq;
		uint64_t run_segment, run_bytes;
		uint64_t loose_bytes; /* since the stream's `gathered_end` */
		uint64_t full_end;    /* where those came to a segment's worth, or 0 */
	} scan;
	uint64_t next_us, work;
	bool has_gathered; /* in this round of the subqueues */
};

/* A compaction pass visits all extents, or those to be gathered, a batch at a time. */
struct wh_compactor {
	enum {
		WH_COMPACTOR_IDLE,
		WH_COMPACTOR_PLANNING,
		WH_COMPACTOR_READING,
		WH_COMPACTOR_COPYING,
		WH_COMPACTOR_REWRITING, /* a thread of the disk has `step` */
		WH_COMPACTOR_SYNCING
	} state;
	uint32_t pass;
	uint64_t next_us, measure_us;              /* the earliest next pass, and next measuring */
	uint64_t retry_us;                         /* the earliest next pass, however urgent */
	uint64_t remaining_bytes;                  /* live bytes left in the source segments */
	uint64_t measured_bytes, found_dead_bytes; /* by this pass's measuring */

	bool merges, gathers, is_low_on_memory;
	size_t seen_extents;   /* how many of the extents visited so far will remain */
	size_t merged_extents; /* the final value of that in the last pass that merged */

	struct wh_extent_cursor walk;
	struct wh_batch batch;
	size_t next_item;
	struct wh_list blocks;
	size_t copied_bytes; /* in `blocks` */

	struct wh_rewrite step;
	size_t step_began_bytes; /* the length of its block */
	struct wh_block *large;  /* a large record is read straight into its new block */
};

struct wh_store {
	struct wh_control_base *base;
	struct wh_budget *budget; /* the base's */
	struct wh_ipc *ipc;
	struct wh_heap *heap;
	struct wh_disk *disk;
	struct wh_store_settings settings;
	size_t block_bytes;
	struct wh_index index;
	uint64_t last_store_id;

	struct wh_store_writer writer;
	struct wh_checkpointer checkpointer;
	struct wh_compactor compactor;
	struct wh_segment_pool pool;
	struct wh_gc gc;
	struct wh_gatherer gatherer;
	struct wh_snapshot snapshots[WH_SNAPSHOTS_MAX];
	uint64_t snapshots_created;

	struct wh_list waiting_loads;
	unsigned load_shares;    /* the shares of memory that loads in progress hold */
	unsigned reads;          /* loads that are waiting for the disk */
	uint64_t loads_read;     /* since the start */
	uint64_t reads_since_us; /* when the first read began, or the latest ended */

	struct wh_timer timer;
	uint64_t free_bytes, used_bytes;
	uint64_t allocated_bytes[2]; /* on disk since the last measurement, and before it */
	bool is_low, is_hung, warned_of_reading;

	struct wh_idmap damages;         /* the positions that have been logged */
	struct wh_completion completion; /* for closing */
	enum {
		WH_STORE_OPEN,
		WH_STORE_CLOSING,
		WH_STORE_FINISHING, /* all is synced, and a last checkpoint may be due */
		WH_STORE_CLOSED
	} state;
};

static inline uint64_t wh_store_now_us(const struct wh_store *store)
{
	return store->base->now_us;
}

static inline unsigned wh_store_role(const struct wh_store *store)
{
	return store->ipc->self;
}

static inline struct wh_block *wh_block_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_block, link);
}

static inline struct wh_disk_piece wh_block_piece(const struct wh_block *block)
{
	return (struct wh_disk_piece){ (uint8_t *)block->head,
				       wh_block_footprint(block->head->bytes) };
}

static inline void wh_store_tell_mirror(const struct wh_store *store)
{
	if (store->settings.mirror != NULL)
		store->settings.mirror->has_news = true;
}

/* A new primary's WAL may end in a write that no other node has. Until its OPENED is committed, and
 * that write with it, nothing on disk may be given up on the strength of that write. */
static inline bool wh_store_has_uncommitted_tail(const struct wh_store *store)
{
	return store->settings.mirror != NULL && !store->writer.is_opened &&
	       wh_rule_holds(WH_RULE_OPENED_FIRST);
}

/* Returns the write's block whose body is in a blob, or NULL. Such a block always comes last. */
static inline struct wh_block *wh_store_huge_block(const struct wh_store_writer *writer)
{
	struct wh_block *last =
		wh_list_empty(&writer->writing) ? NULL : wh_block_of(writer->writing.prev);

	return last != NULL && last->rest.size > 0 ? last : NULL;
}

/* A segment with so many live bytes is not worth compacting. With a third dead, the compactor
 * writes two bytes for each that it frees. */
static inline uint64_t wh_segment_dense_bytes(uint64_t size)
{
	return size - size / 3;
}

/* store.c */

void wh_store_submit(struct wh_store *store, struct wh_disk_request *request, uint64_t segment);

/* Has a thread of the disk call `compute`. The request and what it points to are lent until `done`.
 */
void wh_store_compute(struct wh_store *store, struct wh_disk_request *request,
		      wh_disk_request_fn *compute, wh_disk_request_fn *done);

void wh_store_free_blocks(struct wh_store *store, struct wh_list *blocks);

/* Notes and logs that the disk has stopped answering, or answers again. */
void wh_store_watch_disk(struct wh_store *store);

/* Logs damage, once for each position. */
void wh_store_report_damage(struct wh_store *store, struct wh_wal_position at, const char *what);

/* Logs a failed read as damage, unless the cause is a lack of descriptors or memory. */
void wh_store_report_unreadable(struct wh_store *store, struct wh_wal_position at, int error);

/* writer.c */

/* Applies some of the synced blocks to the index. Returns whether there were any. */
bool wh_store_writer_apply(struct wh_store *store);

/* Starts the next write, unless one is in progress or a failed one is waiting for its retry. */
void wh_store_writer_advance(struct wh_store *store);

/* Whether the compactor's next block cannot be written until the disk has more room. */
bool wh_store_writer_refuses_rewrites(const struct wh_store *store);

/* bounce.c */

/* Writes the `rest` of the block whose front is the last piece of the writer's request, and then
 * submits that request. If the rest fails, it completes the request with the error instead. */
void wh_bounce_write(struct wh_store *store, struct wh_block *block);

/* pool.c */

/* How many preallocated segments there should be. */
size_t wh_pool_target(const struct wh_store *store);

/* Whether the pool is below its target, and the file system cannot supply a new segment. */
bool wh_pool_is_short(const struct wh_store *store);

/* Takes the preallocated segment with the lowest number. There must be one. */
struct wh_pool_file wh_pool_take(struct wh_store *store);

/* Queues a segment that is no longer needed, to be removed or recycled. */
void wh_pool_retire(struct wh_store *store, struct wh_pool_file file);

/* Whether retired segments are kept for reuse: the WAL soon needs them, and the disk has room. */
bool wh_pool_keeps_retired(const struct wh_store *store);

/* Whether the WAL is so slow that it should leave a reused file, and has a new one to go to. */
bool wh_pool_is_at_rest(const struct wh_store *store);

void wh_pool_advance(struct wh_store *store);

/* checkpoint_files.c */

/* The length for a new checkpoint file. */
uint64_t wh_checkpoint_file_bytes(const struct wh_store *store);

/* The disk space needed to replace the checkpoint files that are too short. */
uint64_t wh_checkpoint_files_shortfall(const struct wh_store *store);

/* Whether a checkpoint is due just to swap the files, so that the current one can be resized. */
bool wh_checkpoint_files_want_swap(const struct wh_store *store);

/* Replaces the idle file if its length is wrong. No checkpoint may be in progress. */
void wh_checkpoint_files_advance(struct wh_store *store);

/* checkpoint.c */

/* Starts a checkpoint if one is due, or copies some more. Returns whether it did either. */
bool wh_checkpoint_advance(struct wh_store *store);

static inline bool wh_checkpoint_is_copying(const struct wh_store *store)
{
	return store->checkpointer.state != WH_CHECKPOINT_IDLE &&
	       store->checkpointer.state != WH_CHECKPOINT_ENDING;
}

/* Whether closing can finish: the checkpoint covers the whole WAL, or cannot be written. */
bool wh_checkpoint_is_final(const struct wh_store *store);

/* reader.c */

/* Starts as many waiting loads as the limits allow. Returns whether it started any. */
bool wh_store_reader_advance(struct wh_store *store);

/* space.c */

/* Measures the disk's free space, and updates `is_low`. */
void wh_space_measure(struct wh_store *store);

/* Whether the file system is estimated to have more than `bytes` free. */
bool wh_space_has(const struct wh_store *store, uint64_t bytes);

/* Whether publishers are blocked for lack of disk space, or soon will be. */
bool wh_space_is_low(const struct wh_store *store);

/* snapshot.c */

/* Drops the snapshots that have stalled, and all of them once the store is closing. */
void wh_snapshots_expire(struct wh_store *store);

/* Whether a snapshot forbids a new checkpoint, or the removal of a dead segment. If the disk is
 * low, these drop such a snapshot and return false. */
bool wh_snapshots_keep_checkpoint(struct wh_store *store);
bool wh_snapshots_keep_segment(struct wh_store *store, const struct wh_store_segment *segment);

/* gc.c */

/* Continues the pass over the segments, if one is due. Returns whether there was work. */
bool wh_gc_advance(struct wh_store *store);

/* gather.c */

/* Continues the search, and may start the compactor. Returns whether there was work. */
bool wh_gather_advance(struct wh_store *store);

/* Whether the segment has a long stream's oldest messages, which are the next to be removed. */
bool wh_gather_awaits_retention(const struct wh_store *store,
				const struct wh_store_segment *segment);

/* compactor_plan.c */

/* Whether the index has grown enough for records to be merged, and the disk has room for that. */
bool wh_compactor_wants_merge(struct wh_store *store);

/* Starts a pass of the idle compactor, for the segments that are marked with its number. */
void wh_compactor_start(struct wh_store *store, uint64_t live_bytes, bool merges);

/* Starts a pass that moves a stream's messages, from its `gathered_end` to `end`, to a new segment.
 */
void wh_compactor_gather(struct wh_store *store, struct wh_index_subqueue *stream, uint64_t end,
			 uint64_t live_bytes);

/* Adds to the compactor's batch. Returns true once the batch is full or the pass is over. */
bool wh_compactor_plan_advance(struct wh_store *store);

/* compactor.c */

/* Returns whether there was anything to do. */
bool wh_compactor_advance(struct wh_store *store);
