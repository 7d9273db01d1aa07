/* Rebuilds the index from a directory: the checkpoint, and then the log that follows it. It only
 * reads, and it blocks. */
#pragma once

#include "control/store/index.h"

#define WH_CHECKPOINT_NAME "checkpoint"
#define WH_NEW_CHECKPOINT_NAME "checkpoint.new"
#define WH_RESIZED_CHECKPOINT_NAME "checkpoint.tmp"

/* "log-" and the number, in 16 hexadecimal digits; or the checkpoint's, for 0. */
void wh_store_file_name(char name[WH_DISK_NAME_BYTES], uint64_t number);

/* The reverse. Returns false for any other name. */
bool wh_store_file_number(const char *name, uint64_t *number);

enum wh_recovery_outcome {
	WH_RECOVERED,
	WH_NO_STORE,     /* there is neither a checkpoint nor a log */
	WH_NEWER_FORMAT, /* `version` tells which */
	WH_DAMAGED,      /* the index has what could be read */
};

/* Owner: the caller, who sets the first four fields and zeroes the rest. */
struct wh_recovery {
	struct wh_disk *disk;
	struct wh_index *index; /* empty */
	/* Told of each place that is damaged, missing or unreadable. */
	void (*on_damage)(void *context, struct wh_wal_position at, const char *what);
	void *context;

	uint32_t version;
	struct wh_wal_position checkpoint; /* where the log takes over from it */
	bool torn;                         /* the last write did not finish, and was dropped */
	uint64_t *files;                   /* the log files in the directory, in order */
	size_t file_count, file_capacity;
	size_t damages;
};

/* If it recovers, the index is left as wh_index_reopen leaves it. */
enum wh_recovery_outcome wh_recover(struct wh_recovery *recovery);

#define WH_UNKNOWN_END UINT64_MAX

/* Follows the chain back from the newest file that was written to, as far as the checkpoint. Stores
 * the end of each listed file that is on it, which is unknown if no later one names it. */
void wh_recovery_find_ends(struct wh_recovery *recovery, uint64_t *ends);

void wh_recovery_free(struct wh_recovery *recovery);
