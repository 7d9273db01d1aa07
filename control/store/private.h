/* What the files of a running store share. Owner of every struct: the control core. */
#pragma once

#include "control/meta/delivery_counts.h"
#include "control/store/batch.h"
#include "control/store/open.h"
#include "control/store/recovery.h"
#include "control/store/store.h"
#include "dataplane/wal/block.h"

#define WH_STORE_RETRY_US WH_SECOND_US
#define WH_SHORTLIST_MAX 64

/* How many spare files each kind of record must leave. Acks and control's own records need none:
 * a file that holds only those is dead after the next checkpoint, so two can take turns for ever.
 * The cleaner may write in two more, since it frees others by that. */
#define WH_SPARES_FOR_ACKS 2
#define WH_SPARES_KEPT 4

struct wh_log_writer {
	struct wh_list queued, writing; /* blocks */
	struct wh_list rewrites;        /* the cleaner's, which it may take back until they go */
	unsigned rewrites_writing;      /* the first so many of `writing` */
	struct wh_log_position head;    /* where the next goes; no file after a failure */
	struct wh_disk_request write;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];

	bool is_applying;          /* `writing` is synced */
	struct wh_bytes unapplied; /* of its first block; no data before that is begun */

	bool failing, is_opened;
	uint64_t retry_us, written_us;
	uint64_t waits_since_us; /* for the disk to take the oldest block, if it has any */
	uint64_t syncs;

	/* Of control's own records: */
	uint64_t last_serial, synced_serial;
	uint64_t own_bytes;       /* that are not synced */
	struct wh_block *awaited; /* has the latest, unless that is synced */
};

/* The files that the log will go on in, and those that it is done with. */
struct wh_reserve {
	struct wh_list spares; /* zeroes, under rising numbers */
	struct wh_list dead;   /* those that could become spares come last */
	size_t spare_count, dead_count;
	uint64_t last_file;

	struct wh_log_file *coming; /* the spare that is being made */
	uint64_t former_number;     /* its, if it was a dead file; else 0 */
	void *zeroes;
	struct wh_disk_request prepare;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];
	int error;                               /* of the last try to make a new file */
	uint64_t create_us, reuse_us, remove_us; /* before which each is not tried again */

	struct wh_log_file *going;
	struct wh_disk_request remove;
};

/* One of the two files that take turns at holding the checkpoint. */
struct wh_checkpoint_file {
	uint64_t bytes; /* at least */
	bool may_be_longer;
};

struct wh_checkpoint_files {
	struct wh_checkpoint_file current, next;
	bool is_busy;     /* the next is being replaced */
	bool is_unsynced; /* they may have changed places, and a crash could undo that */
	bool has_litter;  /* a replacement may have been left half made */
	int error;
	uint64_t retry_us;
	struct wh_disk_request request;
};

/* How far a walk over all extents has come, beyond the catalog's cursor. */
struct wh_subqueue_walk {
	uint64_t key; /* of the lane that it is in, or 0 */
	uint64_t number, end;
};

struct wh_checkpointer {
	enum {
		WH_CHECKPOINT_IDLE,
		WH_COPYING_FILES, /* no record may be rewritten in these three */
		WH_COPYING_DEFINITIONS,
		WH_COPYING_SUBQUEUES,
		WH_CHECKPOINT_ENDING,
	} state;
	struct wh_subqueue_walk walk;
	struct wh_list blocks;
	uint64_t copied_bytes, written_bytes; /* in those blocks, and before them */
	bool is_writing;
	struct wh_log_position position;
	struct wh_disk_request request;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];
	struct wh_checkpoint_files files;

	uint64_t file; /* from which the log is replayed, by the last one that is surely on disk */
	uint64_t bytes, log_bytes_since;
	uint64_t tried_us;
	bool failing;
};

/* The files of the lowest rank, in order. */
struct wh_shortlist {
	unsigned count;
	struct wh_candidate {
		uint64_t file, rank;
	} at[WH_SHORTLIST_MAX];
};

/* A walk over all files, and what it has found so far. */
struct wh_file_sweep {
	bool is_due, is_running;
	uint64_t next_us;
	uint64_t used_bytes;
	uint64_t dead_bytes;          /* in the files that are worth cleaning */
	struct wh_shortlist victims;  /* those files */
	struct wh_shortlist suspects; /* files that may be, for all that the estimate can tell */
};

/* A pass is a walk over all extents, a batch at a time. */
struct wh_cleaner {
	enum {
		WH_CLEANER_IDLE,
		WH_CLEANER_PLANNING,
		WH_CLEANER_READING,
		WH_CLEANER_COPYING,
		WH_CLEANER_SYNCING
	} state;
	uint32_t pass;
	uint64_t next_us, measure_us;         /* before which no pass begins, and none measures */
	uint64_t retry_us;                    /* before which none does, however urgent */
	uint64_t owed_bytes;                  /* that the victims still hold */
	uint64_t measured_bytes, found_bytes; /* read in this pass, and found to be dead */

	bool merges, is_pressed; /* the second, for memory */
	size_t met_extents;      /* that this pass will leave of those that it has met */
	size_t settled_extents;  /* the same for the last that merged */

	struct wh_subqueue_walk walk;
	struct wh_batch batch;
	size_t next_item;
	struct wh_list blocks;
	size_t copied_bytes; /* in those */

	/* A large record is read into its new block, and summed in steps. */
	struct wh_block *large;
	size_t summed_bytes;
	uint32_t old_crc, new_crc;
};

struct wh_store {
	struct wh_control *control;
	struct wh_heap *heap;
	struct wh_disk *disk;
	struct wh_store_settings settings;
	size_t block_bytes;
	struct wh_catalog catalog;
	uint64_t last_key;

	struct wh_log_writer writer;
	struct wh_checkpointer checkpointer;
	struct wh_cleaner cleaner;
	struct wh_reserve reserve;
	struct wh_file_sweep sweep;
	struct wh_attempts attempts;

	struct wh_list waiting_loads;
	unsigned loads;          /* under way, each counted by its share of their memory */
	unsigned reads;          /* of those loads, that the disk has yet to answer */
	uint64_t reads_since_us; /* when the first began, or the latest ended */

	struct wh_timer timer;
	uint64_t free_bytes, used_bytes;
	uint64_t
		taken_bytes[2]; /* of the disk, since it was last measured and in the time before */
	bool is_low, is_hung, warned_of_reading;

	struct wh_idmap damages;         /* the places that have been reported */
	struct wh_completion completion; /* for the restoring, or the closing */
	enum {
		WH_STORE_OPEN,
		WH_STORE_CLOSING,
		WH_STORE_SEALING, /* all is synced, and a last checkpoint may be due */
		WH_STORE_CLOSED
	} state;
};

static inline uint64_t wh_store_now_us(const struct wh_store *store)
{
	return store->control->now_us;
}

static inline unsigned wh_store_role(const struct wh_store *store)
{
	return store->control->ipc->self;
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
void wh_store_report_damage(struct wh_store *store, struct wh_log_position at, const char *what);

/* The same for a read that failed, unless the disk is not to blame. */
void wh_store_report_unreadable(struct wh_store *store, struct wh_log_position at, int error);

/* writer.c */

/* Takes a step in applying what is synced. Returns whether there was any. */
bool wh_writer_apply(struct wh_store *store);

/* Starts the next write, if it is time to. */
void wh_writer_advance(struct wh_store *store);

/* Whether one of the cleaner's blocks cannot be written before the disk has more room. */
bool wh_writer_refuses_rewrites(const struct wh_store *store);

/* reserve.c */

/* How many spare files there should be. */
size_t wh_reserve_target(const struct wh_store *store);

/* Whether some are missing, and the disk gives no new one. */
bool wh_reserve_is_short(const struct wh_store *store);

/* Takes the lowest, of which there must be one. Its `used_bytes` is 0. */
struct wh_log_file wh_reserve_take(struct wh_store *store);

/* Has a file removed that nothing needs, or made into a spare. */
void wh_reserve_give(struct wh_store *store, uint64_t number, uint64_t length);

void wh_reserve_advance(struct wh_store *store);

/* checkpoint_files.c */

/* The length that each is made with. */
uint64_t wh_checkpoint_file_bytes(const struct wh_store *store);

/* What the disk has yet to give them. */
uint64_t wh_checkpoint_files_owed(const struct wh_store *store);

/* Whether they should change places, so that the current one can be replaced. */
bool wh_checkpoint_files_want_turn(const struct wh_store *store);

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
bool wh_checkpoint_is_settled(const struct wh_store *store);

/* Makes the directory a store. It blocks, and returns 0 or -errno. */
int wh_checkpoint_write_first(struct wh_store *store);

/* loader.c */

/* Starts the loads whose turn it is. Returns whether there were any. */
bool wh_loader_advance(struct wh_store *store);

/* space.c */

/* Looks at the disk's free space, and blocks or unblocks publishers. */
void wh_space_measure(struct wh_store *store);

/* Whether the file system seems to have so much to give. */
bool wh_space_has(const struct wh_store *store, uint64_t bytes);

/* Whether publishers are blocked for want of space, or soon will be. */
bool wh_space_is_tight(const struct wh_store *store);

/* sweep.c */

/* Takes a step in finding the files that nothing needs, and those that are worth cleaning. Returns
 * whether there was one. */
bool wh_store_sweep(struct wh_store *store);

/* plan.c */

/* Whether the index has grown enough for records to be merged, and the disk has room for that. */
bool wh_plan_wants_merging(struct wh_store *store);

void wh_plan_begin(struct wh_store *store, bool merges);

/* Takes a step in filling the cleaner's batch. Returns whether that is full, or the pass over. */
bool wh_plan_advance(struct wh_store *store);

/* cleaner.c */

/* Begins a pass, for the files that are marked for the next. It must be idle. */
void wh_cleaner_start(struct wh_store *store, uint64_t live_bytes, bool merges);

/* Returns whether there was anything to do. */
bool wh_cleaner_advance(struct wh_store *store);
