/* Rebuilds the index from the checkpoint and the WAL after it. It blocks, and writes nothing. */
#pragma once

#include "control/store/index.h"
#include "control/store/scanner.h"

#define WH_CHECKPOINT_NAME "checkpoint"
#define WH_NEW_CHECKPOINT_NAME "checkpoint.new"
#define WH_RESIZED_CHECKPOINT_NAME "checkpoint.tmp"
#define WH_MEMBER_NAME "member" /* only in the directory of a cluster's node */
#define WH_DAMAGE_TEXT_BYTES 128
#define WH_UNKNOWN_END UINT64_MAX

/* In a cluster, the upper half of a segment's number is the epoch of the primary that wrote it. So
 * no position is written twice, and equal positions on two nodes hold equal bytes. */
#define WH_EPOCH_SHIFT 32
#define WH_EPOCH_MAX (INT64_MAX >> WH_EPOCH_SHIFT)

/* A segment's name is "log-" and 16 hexadecimal digits. The number 0 stands for the checkpoint. */
void wh_store_file_name(char name[WH_DISK_NAME_BYTES], uint64_t number);

/* The reverse. Returns false for any other name. */
bool wh_store_file_number(const char *name, uint64_t *number);

void wh_sort_segments(uint64_t *numbers, size_t count);

enum wh_recovery_outcome {
	WH_RECOVERED,
	WH_NO_STORE,     /* there is neither a checkpoint nor a segment */
	WH_NEWER_FORMAT, /* `version` tells which */
	WH_DAMAGED,      /* the index has what could be read */
};

/* Owner: the caller, who sets up to the first four fields and zeroes the rest. */
struct wh_recovery {
	struct wh_disk *disk;
	struct wh_index *index; /* must be empty */
	/* Called for each damaged, missing or unreadable place. It may be NULL. */
	void (*on_damage)(void *context, struct wh_wal_position at, const char *what);
	void *context;

	uint32_t version;
	struct wh_wal_position checkpoint; /* where replay starts */
	struct wh_wal_position committed;  /* a cluster has committed this much, or more */
	bool torn;                         /* the last write did not finish, and was dropped */
	uint64_t *segments;                /* the numbers of those in the directory, sorted */
	size_t segment_count, segment_capacity;
	bool has_checkpoint, has_member;
	int list_error; /* -errno if the files could not be listed, or 0 */
	size_t damages;
	struct wh_wal_position first_damage_at;
	char first_damage[WH_DAMAGE_TEXT_BYTES];
};

/* The first step of wh_recover, which finds the files. Returns 0 or -errno. */
int wh_recovery_list(struct wh_recovery *recovery);
bool wh_recovery_is_listed(const struct wh_recovery *recovery, uint64_t segment);

/* With WH_RECOVERED, wh_index_reopen has already been applied. */
enum wh_recovery_outcome wh_recover(struct wh_recovery *recovery);

/* Follows the chain back from the newest written segment to the checkpoint. For each of `segments`
 * on the chain, `ends` gets its end offset, or WH_UNKNOWN_END if no later segment names it. */
void wh_recovery_find_ends(struct wh_recovery *recovery, uint64_t *ends);

/* After a kill, what recovery has read may be only in the page cache. This syncs it, and returns 0
 * or -errno. */
int wh_recovery_sync(const struct wh_recovery *recovery);

void wh_recovery_free(struct wh_recovery *recovery);

static inline struct wh_scanner wh_recovery_scanner(const struct wh_recovery *recovery,
						    uint64_t segment)
{
	return (struct wh_scanner){ recovery->disk, recovery->index->heap, recovery->index->store,
				    segment };
}
