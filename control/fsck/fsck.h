/* The offline check behind wirehare-ctl check_store. wh_fsck_scan works out what a store should
 * hold, and then wh_fsck_verify or wh_fsck_salvage reads its messages. They block, and never change
 * that store. Owner of every struct: the calling thread, which frees them only with their heap. */
#pragma once

#include "control/store/recovery.h"
#include "dataplane/amqp/method.h"
#include "dataplane/lib/namemap.h"
#include "dataplane/lib/vector.h"

struct wh_salvage;

/* The messages that one queue loses to one damaged place. */
struct wh_fsck_loss {
	uint64_t queue_id;
	uint64_t messages_max; /* an upper bound, since some may have been transient */
};

struct wh_fsck_damage {
	struct wh_wal_position at;
	char what[WH_DAMAGE_TEXT_BYTES];
	struct wh_vector losses;
};

struct wh_fsck_definition {
	uint64_t store_id;
	struct wh_bytes text;
	struct wh_method method; /* WH_NO_METHOD for a meta record, such as a user or a policy */
	const char *why_dropped; /* NULL if the definition is kept */
	bool is_placeholder;     /* a queue made up for messages whose queue is lost */
	struct wh_named named;

	/* For a queue, once its messages have been read: */
	struct wh_totals readable;
	uint64_t redelivered, lost;
};

struct wh_fsck {
	struct wh_heap *heap;
	struct wh_recovery recovery;
	struct wh_index index; /* as a broker recovers it, or rebuilt if recovery meets damage */
	bool is_rebuilt;
	bool checkpoint_is_sound;     /* if not, old segments may bring back what was removed */
	struct wh_segment_end *ends;  /* for each of the recovery's segments; 0 for an unused one */
	struct wh_vector damages;     /* ordered by position */
	struct wh_vector definitions; /* oldest first */
};

/* Initialises `fsck`, reads the whole store, and fills in the index, damages and definitions.
 * Returns the outcome of recovery, which does not see damage to the WAL before the checkpoint. */
enum wh_recovery_outcome wh_fsck_scan(struct wh_fsck *fsck, struct wh_disk *disk,
				      struct wh_heap *heap);

/* Reads and counts each queue's live persistent messages, and records the unreadable ones as
 * losses. `salvage` is NULL, except when wh_fsck_salvage calls this. */
void wh_fsck_verify(struct wh_fsck *fsck, struct wh_salvage *salvage);

/* Verifies, and copies the readable messages and the kept definitions to an empty directory.
 * `store` is the new store's random, non-zero id. Returns 0 once all is synced, or -errno. */
int wh_fsck_salvage(struct wh_fsck *fsck, struct wh_disk *target, uint64_t store);

/* Returns the damage at that position. If there is one already, it keeps its description. */
struct wh_fsck_damage *wh_fsck_add_damage(struct wh_fsck *fsck, struct wh_wal_position at,
					  const char *what);

/* Returns the last damage at or before that position, or NULL. */
struct wh_fsck_damage *wh_fsck_find_damage(const struct wh_fsck *fsck, struct wh_wal_position at);
