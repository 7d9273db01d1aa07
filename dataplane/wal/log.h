/* One subqueue's part of the WAL: its sequence numbers, the totals of its live messages, and the
 * records that it writes. This is the interface through which a queue persists messages. */
#pragma once

#include "dataplane/message/message.h"
#include "dataplane/wal/buffer.h"
#include "dataplane/wal/format.h"

/* Totals of some messages, and of the persistent ones among them. Owner: whoever holds it. */
struct wh_wal_totals {
	struct wh_totals all, persistent;
};

static inline struct wh_wal_totals wh_wal_totals_of(size_t body_bytes, bool persistent)
{
	return (struct wh_wal_totals){ { 1, body_bytes }, { persistent, persistent * body_bytes } };
}

static inline void wh_wal_totals_add(struct wh_wal_totals *sum, struct wh_wal_totals more)
{
	wh_totals_add(&sum->all, more.all);
	wh_totals_add(&sum->persistent, more.persistent);
}

static inline void wh_wal_totals_subtract(struct wh_wal_totals *sum, struct wh_wal_totals less)
{
	wh_totals_subtract(&sum->all, less.all);
	wh_totals_subtract(&sum->persistent, less.persistent);
}

/* Owner: the shard's core. The user sets the first three members; a new log starts at 1. */
struct wh_wal_log {
	struct wh_wal_buffer *wal;
	uint64_t subqueue_id, next_seq;
	struct wh_wal_totals live; /* appended and not yet acked */
	uint64_t delivered_end;    /* after a restart, messages below this count as redelivered */
	uint64_t restored_end;     /* `next_seq` at start-up */
	struct wh_record_builder *messages, *acks, *deferred_acks; /* the open records, or NULL */
};

/* Whether a message that was read back is a transient one from before the restart. */
static inline bool wh_wal_log_is_stale(const struct wh_wal_log *log,
				       const struct wh_wal_message *message)
{
	return !message->persistent && message->seq < log->restored_end;
}

/* Sequence numbers must be consecutive within a record. If the message's content is in a blob, the
 * caller passes a reference to it. */
void wh_wal_log_append(struct wh_wal_log *log, const struct wh_wal_message *message,
		       struct wh_blob *blob);

/* The size of the open record of messages, or 0. */
size_t wh_wal_log_record_bytes(const struct wh_wal_log *log);

/* Makes the next append start a new record, as it must after a jump in sequence numbers. */
void wh_wal_log_end_record(struct wh_wal_log *log);

/* Logs that `count` messages from `first` on are gone. */
void wh_wal_log_ack(struct wh_wal_log *log, uint64_t first, uint64_t count,
		    struct wh_wal_totals gone);

/* The same for a range that may include deferred acks, which it must not overtake. */
void wh_wal_log_purge(struct wh_wal_log *log, uint64_t first, uint64_t count,
		      struct wh_wal_totals gone);

/* Acks one message once `shards`, which got its dead letters, have synced. The mask may be 0. */
void wh_wal_log_ack_message(struct wh_wal_log *log, uint64_t seq, const struct wh_message *message,
			    uint64_t shards);

/* Notes that a message has been delivered, and logs that if the queue is durable. */
void wh_wal_log_delivered(struct wh_wal_log *log, uint64_t seq, bool durable);

/* Logs the subqueue's deletion, if it has ever had a message. The log may then be freed. */
void wh_wal_log_delete(struct wh_wal_log *log);
