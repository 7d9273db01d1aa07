/* A shard's WAL buffer: one FIFO of records, and of IPC messages that wait for them to be synced.
 *
 * A record stays open while it waits, and its subqueue adds to it, so each subqueue's messages lie
 * together however publishes interleave. Records are packed into a block when there are enough of
 * them, or when something waits for them and the shard's previous block is synced. So what arrives
 * during one sync forms the next: this is group commit. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/idmap.h"
#include "dataplane/lib/timer.h"

/* Owner: the shard's core. */
struct wh_wal_buffer {
	struct wh_ipc *ipc;
	struct wh_wheel *wheel;
	size_t block_bytes; /* 0 if the broker has no store */
	enum wh_disk_level disk_level;

	struct wh_list pending, writing; /* entries before and after they are packed into blocks */
	size_t pending_bytes;            /* the memory that all record builders take or pin */
	size_t ack_bytes;                /* the part of that which is not for messages */
	size_t writing_bytes;            /* the size of all blocks that are not yet synced */
	size_t pending_record_bytes;     /* the size on disk of the records in `pending` */
	size_t record_bytes;             /* the same for all records, with worst-case padding */
	size_t urgent_bytes; /* of pending records that go out without waiting for more */
	size_t pending_msgs;
	bool overdue; /* records have lingered long enough */
	struct wh_timer timer;

	struct wh_idmap sync_waiters; /* channels with unsynced persistent publishes */
	struct wh_idmap throttled;    /* channels that were told to pause */

	/* The ack of a dead-lettered message is deferred until the shards that got its dead letters
	 * have synced them. One flush barrier to those shards is outstanding at a time. */
	struct wh_list next_flush, this_flush;
	uint64_t next_flush_shards;
	size_t next_flush_bytes;
	unsigned flushes_awaited;
};

/* When wh_wal_send sends its IPC message. */
enum wh_wal_wait {
	WH_WAL_NOW,
	WH_WAL_SYNCED,     /* once all earlier records are synced, except deferred acks */
	WH_WAL_ALL_SYNCED, /* once deferred acks are synced too */
};

void wh_wal_init(struct wh_wal_buffer *wal, struct wh_ipc *ipc, struct wh_wheel *wheel);

/* Passes at most one block to the store. */
void wh_wal_finish_iteration(struct wh_wal_buffer *wal, uint64_t now_us);

/* Whether so much is waiting for the disk that the shard should start no writes of its own. */
bool wh_wal_is_backlogged(const struct wh_wal_buffer *wal);

/* The same for acks alone. Acking a message in memory frees more than the ack takes. But a shard
 * that went on loading messages would fill its memory with acks while the disk takes none. */
bool wh_wal_is_backlogged_by_acks(const struct wh_wal_buffer *wal);

/* The disk space needed for all that is not yet synced, with block heads and padding. */
size_t wh_wal_unwritten_bytes(const struct wh_wal_buffer *wal);

/* Call after logging a channel's publish. Pauses the channel if the disk is too far behind. */
void wh_wal_note_publisher(struct wh_wal_buffer *wal, wh_id channel, bool persistent);

void wh_wal_send(struct wh_wal_buffer *wal, unsigned to, enum wh_msg_type type,
		 struct wh_bytes body, enum wh_wal_wait wait);

/* Asks the store to read messages back. It answers with LOADED. */
void wh_wal_request_load(struct wh_wal_buffer *wal, struct wh_msg_load request,
			 enum wh_wal_wait wait);

/* Answers a barrier once its channel's persistent publishes are synced. */
void wh_wal_on_barrier(struct wh_wal_buffer *wal, const struct wh_msg_barrier *barrier);

void wh_wal_on_synced(struct wh_wal_buffer *wal);
void wh_wal_on_flushed(struct wh_wal_buffer *wal);
