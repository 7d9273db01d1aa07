/* What the files of fsck share. Owner of every struct: the calling thread. */
#pragma once

#include "control/fsck/fsck.h"
#include "dataplane/wal/block.h"

/* The two offsets differ if the segment's last write is torn or damaged. */
struct wh_segment_end {
	uint64_t certain, possible;
};

/* The visitors for wh_walk_file. Either may be NULL. */
struct wh_walk {
	const struct wh_recovery *recovery;
	void *context;
	void (*on_record)(void *context, struct wh_wal_position at, const struct wh_record *record);
	/* `remains` starts with the unchecked bytes of the record at that position, if any. */
	void (*on_damage)(void *context, struct wh_wal_position at, const char *what,
			  struct wh_bytes remains);
};

struct wh_salvage {
	struct wh_disk *disk;
	struct wh_index index; /* of what has been written */
	int error;             /* -errno once a request has failed; no more are made */

	struct wh_block *block;
	struct wh_wal_position at; /* where that block will go */
	char file_name[WH_DISK_NAME_BYTES];

	uint64_t subqueue, next_seq, delivered_end;
	size_t record_bytes; /* of the open record at the block's end; 0 if there is none */

	/* For a stream, whose index is made anew: */
	struct wh_stream_sums sums;
	uint64_t next_entry_bytes, next_entry_unix_us, latest_unix_us;
};

static inline bool wh_fsck_is_queue(const struct wh_fsck_definition *definition)
{
	return definition->why_dropped == NULL && definition->method.id == WH_QUEUE_DECLARE;
}

/* Attributes a loss to the last damage up to that position in the same file, or else to a new one.
 * All of one queue's losses must be added before another's. */
void wh_fsck_add_loss(struct wh_fsck *fsck, struct wh_wal_position at, const char *what,
		      struct wh_fsck_loss loss);

/* Replaces the index with one made from every intact record. In doubt it keeps a message, and all
 * messages count as delivered. Those known to be lost get extents of 0 bytes. */
void wh_fsck_rebuild(struct wh_fsck *fsck);

/* Fills in `definitions` from the index. */
void wh_fsck_resolve_definitions(struct wh_fsck *fsck);

/* Walks a file up to the offset `end`. In the checkpoint, it also stops at the END record. */
void wh_walk_file(const struct wh_walk *walk, uint64_t file, uint64_t end);

/* The salt of a file's records, by its first valid head, or else by the store's version. */
uint64_t wh_walk_salt(const struct wh_recovery *recovery, uint64_t file);

/* Finds where the WAL ends in a segment, judging by that segment's own blocks alone. */
struct wh_segment_end wh_walk_find_end(const struct wh_recovery *recovery, uint64_t segment);

void wh_salvage_define(struct wh_salvage *salvage, uint64_t store_id, struct wh_bytes text);

/* Messages must come in order, one subqueue after another. They get new sequence numbers,
 * except in a stream. */
void wh_salvage_message(struct wh_salvage *salvage, uint64_t subqueue,
			struct wh_wal_message message, bool delivered);

/* Call after a stream's messages, so that no offset is given out twice. */
void wh_salvage_stream_end(struct wh_salvage *salvage, const struct wh_index_subqueue *stream);

/* Call after a queue's messages, for each of its notes of deduplication ids. */
void wh_salvage_ids(struct wh_salvage *salvage, const struct wh_note_record *note);
