/* What the files of a running store share. Owner of every struct: the control core. */
#pragma once

#include "control/store/compactor_batch.h"
#include "control/store/recovery.h"
#include "control/store/store.h"
#include "dataplane/wal/block.h"

#define WH_STORE_RETRY_US WH_SECOND_US
#define WH_CANDIDATES_MAX 64

/* How many spare files each kind of record must leave. Acks and control's own records need none:
 * a file that holds only those is dead after the next checkpoint, so two can take turns for ever.
 * The compactor may write in two more, since it frees others by that. */
#define WH_PREALLOC_FOR_ACKS 2
#define WH_PREALLOC_RESERVED 4

struct wh_store_writer {
	struct wh_list queued, writing; /* blocks */
	struct wh_list rewrites;        /* the compactor's, which it may take back until they go */
	unsigned rewrites_writing;      /* the first so many of `writing` */
	struct wh_wal_position head;    /* where the next goes; no file after a failure */
	struct wh_disk_request write;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];

	bool is_applying;          /* `writing` is synced */
	struct wh_bytes unapplied; /* of its first block; no data before that is begun */

	bool failing, is_opened;
	uint64_t retry_us, written_us;
	uint64_t waits_since_us; /* for the disk to take the oldest block, if it has any */
	uint64_t syncs;

	/* Of control's own records: */
	uint64_t last_lsn, committed_lsn;
	uint64_t uncommitted_bytes;  /* that are not synced */
	struct wh_block *newest_own; /* has the latest, unless that is synced */
};

/* The files that the log will go on in, and those that it is done with. */
struct wh_segment_pool {
	struct wh_list prealloc; /* zeroes, under rising numbers */
	struct wh_list retired;  /* those that could become spares come last */
	size_t prealloc_count, retired_count;
	uint64_t last_number;

	struct wh_store_segment *preparing; /* the spare that is being made */
	uint64_t recycled_number;           /* its, if it was a dead file; else 0 */
	void *zeroes;
	struct wh_disk_request prepare;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];
	int error;                                 /* of the last try to make a new file */
	uint64_t create_us, recycle_us, remove_us; /* before which each is not tried again */

	struct wh_store_segment *removing;
	struct wh_disk_request remove;
};

/* One of the two files that take turns at holding the checkpoint. */
struct wh_checkpoint_file {
	uint64_t bytes; /* at least */
	bool may_be_longer;
};

struct wh_checkpoint_files {
	struct wh_checkpoint_file current, next;
	bool is_busy;       /* the next is being replaced */
	bool is_unsynced;   /* they may have changed places, and a crash could undo that */
	bool has_temp_file; /* a replacement may have been left half made */
	int error;
	uint64_t retry_us;
	struct wh_disk_request request;
};

/* How far a walk over all extents has come, beyond the index's cursor. */
struct wh_extent_cursor {
	uint64_t key; /* of the subqueue that it is in, or 0 */
	uint64_t seq, end;
};

struct wh_checkpointer {
	enum {
		WH_CHECKPOINT_IDLE,
		WH_COPYING_SEGMENTS, /* no record may be rewritten in these three */
		WH_COPYING_DEFINITIONS,
		WH_COPYING_SUBQUEUES,
		WH_CHECKPOINT_ENDING,
	} state;
	struct wh_extent_cursor walk;
	struct wh_list blocks;
	uint64_t copied_bytes, written_bytes; /* in those blocks, and before them */
	bool is_writing;
	struct wh_wal_position position;
	struct wh_disk_request request;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];
	struct wh_checkpoint_files files;

	uint64_t segment; /* where replay starts, by the last checkpoint that is surely on disk */
	uint64_t bytes, log_bytes_since;
	uint64_t tried_us;
	bool failing;
};

/* The files of the lowest rank, in order. */
struct wh_candidates {
	unsigned count;
	struct wh_candidate {
		uint64_t segment, rank;
	} at[WH_CANDIDATES_MAX];
};

/* A walk over all files, and what it has found so far. */
struct wh_gc {
	bool is_due, is_running;
	uint64_t next_us;
	uint64_t used_bytes;
	uint64_t dead_bytes;             /* in the files that are worth cleaning */
	struct wh_candidates sources;    /* those files */
	struct wh_candidates unmeasured; /* files that may be, for all that the estimate can tell */
};

/* A pass is a walk over all extents, a batch at a time. */
struct wh_compactor {
	enum {
		WH_COMPACTOR_IDLE,
		WH_COMPACTOR_PLANNING,
		WH_COMPACTOR_READING,
		WH_COMPACTOR_COPYING,
		WH_COMPACTOR_SYNCING
	} state;
	uint32_t pass;
	uint64_t next_us, measure_us; /* before which no pass begins, and none measures */
	uint64_t retry_us;            /* before which none does, however urgent */
	uint64_t remaining_bytes;     /* that the source segments still hold */
	uint64_t measured_bytes, found_dead_bytes; /* read in this pass, and found to be dead */

	bool merges, is_low_on_memory;
	size_t seen_extents;   /* that this pass will leave of those that it has met */
	size_t merged_extents; /* the same for the last that merged */

	struct wh_extent_cursor walk;
	struct wh_batch batch;
	size_t next_item;
	struct wh_list blocks;
	size_t copied_bytes; /* in those */

	/* A large record is read into its new block, and summed in steps. */
	struct wh_block *large;
	size_t checksummed_bytes;
	uint32_t old_crc, new_crc;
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

	struct wh_list waiting_loads;
	unsigned loads;          /* under way, each counted by its share of their memory */
	unsigned reads;          /* of those loads, that the disk has yet to answer */
	uint64_t reads_since_us; /* when the first began, or the latest ended */

	struct wh_timer timer;
	uint64_t free_bytes, used_bytes;
	uint64_t allocated_bytes[2]; /* on disk since the last measurement, and the one before */
	bool is_low, is_hung, warned_of_reading;

	struct wh_idmap damages;         /* the places that have been reported */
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

/* store.c */

void wh_store_submit(struct wh_store *store, struct wh_disk_request *request, uint64_t file);
void wh_store_free_blocks(struct wh_store *store, struct wh_list *blocks);

/* Notes and logs that the disk has stopped answering, or answers again. */
void wh_store_watch_disk(struct wh_store *store);

/* Logs it, once for each place. */
void wh_store_report_damage(struct wh_store *store, struct wh_wal_position at, const char *what);

/* The same for a read that failed, unless the disk is not to blame. */
void wh_store_report_unreadable(struct wh_store *store, struct wh_wal_position at, int error);

/* writer.c */

/* Takes a step in applying what is synced. Returns whether there was any. */
bool wh_store_writer_apply(struct wh_store *store);

/* Starts the next write, if it is time to. */
void wh_store_writer_advance(struct wh_store *store);

/* Whether one of the compactor's blocks cannot be written before the disk has more room. */
bool wh_store_writer_refuses_rewrites(const struct wh_store *store);

/* bounce.c */

/* Takes the place of submitting the writer's request, whose last piece is the front of this block.
 * The request is submitted once the rest is written, or else is done with the error. */
void wh_bounce_write(struct wh_store *store, struct wh_block *block);

/* pool.c */

/* How many spare files there should be. */
size_t wh_pool_target(const struct wh_store *store);

/* Whether some are missing, and the disk gives no new one. */
bool wh_pool_is_short(const struct wh_store *store);

/* Takes the lowest, of which there must be one. Its `used_bytes` is 0. */
struct wh_store_segment wh_pool_take(struct wh_store *store);

/* Has a file removed that nothing needs, or made into a spare. */
void wh_pool_retire(struct wh_store *store, uint64_t number, uint64_t length);

void wh_pool_advance(struct wh_store *store);

/* checkpoint_files.c */

/* The length that each is made with. */
uint64_t wh_checkpoint_file_bytes(const struct wh_store *store);

/* What the disk has yet to give them. */
uint64_t wh_checkpoint_files_shortfall(const struct wh_store *store);

/* Whether they should change places, so that the current one can be replaced. */
bool wh_checkpoint_files_want_swap(const struct wh_store *store);

/* Replaces the next one if its length does not suit. No checkpoint may be under way. */
void wh_checkpoint_files_advance(struct wh_store *store);

/* checkpoint.c */

/* Starts one if it is due, or takes a step in copying. Returns whether it did either. */
bool wh_checkpoint_advance(struct wh_store *store);

static inline bool wh_checkpoint_is_copying(const struct wh_store *store)
{
	return store->checkpointer.state != WH_CHECKPOINT_IDLE &&
	       store->checkpointer.state != WH_CHECKPOINT_ENDING;
}

/* Whether the last one names the end of the log, or was tried and failed. */
bool wh_checkpoint_is_final(const struct wh_store *store);

/* Makes the directory a store. It blocks, and returns 0 or -errno. */
int wh_checkpoint_write_first(struct wh_store *store);

/* reader.c */

/* Starts the loads whose turn it is. Returns whether there were any. */
bool wh_store_reader_advance(struct wh_store *store);

/* space.c */

/* Looks at the disk's free space, and blocks or unblocks publishers. */
void wh_space_measure(struct wh_store *store);

/* Whether the file system seems to have so much to give. */
bool wh_space_has(const struct wh_store *store, uint64_t bytes);

/* Whether publishers are blocked for want of space, or soon will be. */
bool wh_space_is_low(const struct wh_store *store);

/* gc.c */

/* Takes a step in finding the files that nothing needs, and those that are worth cleaning. Returns
 * whether there was one. */
bool wh_gc_advance(struct wh_store *store);

/* compactor_plan.c */

/* Whether the index has grown enough for records to be merged, and the disk has room for that. */
bool wh_compactor_wants_merge(struct wh_store *store);

void wh_compactor_plan_begin(struct wh_store *store, bool merges);

/* Takes a step in filling the compactor's batch. Returns whether that is full, or the pass over. */
bool wh_compactor_plan_advance(struct wh_store *store);

/* compactor.c */

/* Begins a pass, for the files that are marked for the next. It must be idle. */
void wh_compactor_start(struct wh_store *store, uint64_t live_bytes, bool merges);

/* Returns whether there was anything to do. */
bool wh_compactor_advance(struct wh_store *store);
