/* A shard's way into the log: one FIFO of records, and of mail that waits for them to be synced.
 *
 * A record is a draft while it waits, and its lane adds to it, so that however publishes interleave
 * each lane's lie together. Drafts become a block when there are enough of them, or when somebody
 * waits and the shard's last block is synced. So what arrives during one sync forms the next.
 * Owner of every struct: the shard's core. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/idmap.h"
#include "dataplane/lib/timer.h"
#include "dataplane/message/blob.h"
#include "dataplane/wal/format.h"

/* The drafts that one lane can still add to. */
struct wh_drafts {
	uint64_t subqueue_key;
	struct wh_draft *messages, *drops, *late_drops;
};

struct wh_journal {
	struct wh_ipc *ipc;
	struct wh_wheel *wheel;
	size_t block_bytes; /* 0 without a store */
	enum wh_disk_level disk_level;

	struct wh_list pending, writing; /* before and after the making of blocks */
	size_t pending_bytes,
		writing_bytes;       /* the memory that all drafts take or pin, and all blocks */
	size_t drops_bytes;          /* the part of the former that is for drops */
	size_t pending_record_bytes; /* what the drafts in `pending` will come to */
	size_t drafted_bytes; /* the same for all drafts, with as much padding as they can need */
	size_t pending_msgs;
	size_t hurried_bytes; /* of the pending records, which go out without waiting for more */
	bool overdue;
	struct wh_timer timer;

	struct wh_idmap debts;     /* by channel: those with persistent publishes not yet synced */
	struct wh_idmap throttled; /* channels that were told to wait */

	/* A dead letter leaves its queue's log only once the shards that it went to have synced it.
	 * They are asked in rounds. */
	struct wh_list next_round, this_round;
	uint64_t next_round_shards;
	size_t next_round_bytes;
	unsigned answers_awaited;
};

void wh_journal_init(struct wh_journal *journal, struct wh_ipc *ipc, struct wh_wheel *wheel);

/* Makes at most one block. */
void wh_journal_finish_turn(struct wh_journal *journal, uint64_t now_us);

/* Whether so much is waiting for the disk that the shard should make no more of its own accord. */
bool wh_journal_is_backlogged(const struct wh_journal *journal);

/* The same for drops alone. Messages in memory free more than their drops take, but a shard that
 * went on loading others would fill its memory with drops while the disk takes none. */
bool wh_journal_is_backlogged_by_drops(const struct wh_journal *journal);

/* All that it will still write and that is not yet synced, with the blocks' heads and padding. */
size_t wh_journal_unwritten_bytes(const struct wh_journal *journal);

static inline bool wh_journal_has_late_drops(const struct wh_journal *journal)
{
	return journal->next_round_shards != 0 || journal->answers_awaited > 0;
}

/* Notes that a channel's publish was logged. It may be told to wait for the disk. */
void wh_journal_note_publisher(struct wh_journal *journal, wh_id channel, bool persistent);

/* Passes the mark back, once its channel's persistent publishes are synced. */
void wh_journal_mark(struct wh_journal *journal, const struct wh_msg_barrier *mark);

/* Sends a mail once all that was logged before is synced; if `late`, late drops included. */
void wh_journal_send(struct wh_journal *journal, unsigned to, enum wh_msg_type type,
		     struct wh_bytes body, bool late);

void wh_journal_on_synced(struct wh_journal *journal);
void wh_journal_on_flushed(struct wh_journal *journal);

/* draft.c */

/* Numbers must be consecutive. If the content is in a blob, takes a reference to it. */
void wh_journal_message(struct wh_journal *journal, struct wh_drafts *drafts,
			const struct wh_stored_message *message, struct wh_blob *blob);

void wh_journal_drop(struct wh_journal *journal, struct wh_drafts *drafts, struct wh_number_run run,
		     struct wh_tally persistent);

/* The same for a run that may span late drops, which it must not overtake. */
void wh_journal_drop_range(struct wh_journal *journal, struct wh_drafts *drafts,
			   struct wh_number_run run, struct wh_tally persistent);

/* The same for a message of so many bytes whose dead letters went to these shards. */
void wh_journal_drop_late(struct wh_journal *journal, struct wh_drafts *drafts, uint64_t number,
			  struct wh_tally persistent, uint64_t shards, size_t bytes);

void wh_journal_delivered(struct wh_journal *journal, struct wh_drafts *drafts, uint64_t end);

/* The lane's last record. After it, `drafts` may be freed. */
void wh_journal_discard(struct wh_journal *journal, struct wh_drafts *drafts);
