/* What the files of a running store share. Owner of every struct: the control core. */
#pragma once

#include "control/store/open.h"
#include "control/store/recovery.h"
#include "control/store/store.h"
#include "dataplane/log/block.h"

#define WH_STORE_RETRY_US WH_SECOND_US
#define WH_VICTIMS_MAX 16

struct wh_log_writer {
	struct wh_list queued, writing; /* blocks */
	struct wh_log_position head;    /* where the next goes; no file after a failure */
	struct wh_disk_request write;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];

	/* The next file is made ahead, so that a full disk shows before a write depends on it. */
	uint64_t last_file;
	bool remake; /* that file, since making it failed */
	enum {
		WH_SPARE_NONE,
		WH_SPARE_COMING,
		WH_SPARE_READY
	} spare;
	struct wh_disk_request prepare;

	bool failing;
	uint64_t retry_us, written_us;
	uint64_t waits_since_us; /* for the disk to take the oldest block, if it has any */
	uint64_t syncs;

	/* Of control's own records: */
	uint64_t last_serial, synced_serial;
	struct wh_block *awaited; /* has the latest from wh_store_add, unless that is synced */
};

struct wh_checkpointer {
	enum {
		WH_CHECKPOINT_IDLE,
		WH_COPYING_FILES, /* the catalog must hold still in these three */
		WH_COPYING_DEFINITIONS,
		WH_COPYING_LANES,
		WH_CHECKPOINT_WRITING,
	} state;
	struct wh_list *cursor;
	uint64_t next_number; /* in the lane at the cursor; 0 before its own record */
	struct wh_list blocks;
	struct wh_list *unwritten;
	struct wh_log_position position;
	struct wh_disk_request request;
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX];

	uint64_t file; /* from which the log is replayed, by the last one that is surely on disk */
	uint64_t bytes, log_bytes_since;
	uint64_t tried_us;
	bool failing;
};

/* A file that is being cleaned, with a copy of all of it in memory. */
struct wh_victim {
	struct wh_store *store;
	struct wh_log_file *file;
	void *memory;
	struct wh_disk_piece piece;
	struct wh_disk_request read;
};

struct wh_cleaner {
	enum {
		WH_CLEANER_IDLE,
		WH_CLEANER_READING,
		WH_CLEANER_COPYING,
		WH_CLEANER_SYNCING
	} state;
	struct wh_victim victims[WH_VICTIMS_MAX];
	unsigned count, unread;
	bool gave_up;

	struct wh_victim *current;
	uint64_t next_block;
	struct wh_bytes records; /* what is left of the block before that */

	struct wh_list blocks;
	size_t copied_bytes; /* since blocks were last given to the writer */
	uint64_t serial;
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

	struct wh_list waiting_loads;
	unsigned loads, huge_loads;
	unsigned reads;          /* of those loads, that the disk has yet to answer */
	uint64_t reads_since_us; /* when the first began, or the latest ended */

	struct wh_timer timer;
	bool sweep_due;
	struct wh_list dead_files;
	struct wh_disk_request remove;
	bool removing;
	uint64_t free_bytes, used_bytes;
	uint64_t unmeasured_bytes; /* synced since the free space was measured */
	bool is_low, is_hung, warned_of_reading;

	struct wh_idmap damages; /* the places that have been reported */
	struct wh_ticket ticket; /* for the restoring, or the closing */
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
	return store->control->post->self;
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

/* Starts the next write, and the making of the next file, if it is time to. */
void wh_writer_advance(struct wh_store *store);

/* Takes blocks of control's own. Returns a serial number, as wh_store_add does. */
uint64_t wh_writer_add_blocks(struct wh_store *store, struct wh_list *blocks);

/* Adds a record of control's own to a list of blocks. */
struct wh_block *wh_add_own_record(struct wh_store *store, struct wh_list *blocks,
				   size_t usual_bytes, struct wh_record head, struct wh_bytes text);

/* checkpoint.c */

/* Starts one if it is due, or takes a step in copying. Returns whether it did either. */
bool wh_checkpoint_advance(struct wh_store *store);

static inline bool wh_checkpoint_is_copying(const struct wh_store *store)
{
	return store->checkpointer.state != WH_CHECKPOINT_IDLE &&
	       store->checkpointer.state != WH_CHECKPOINT_WRITING;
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

/* Removes the files that nothing needs, and has others cleaned if that is worth it. */
void wh_space_sweep(struct wh_store *store);

/* cleaner.c */

/* Does nothing unless it is idle. */
void wh_cleaner_start(struct wh_store *store, struct wh_log_file *const *files, unsigned count);

/* Returns whether there was anything to do. */
bool wh_cleaner_advance(struct wh_store *store);
