/* Walks through the live messages of a load, checking each record on the way, and unpacks them. */
#pragma once

#include "dataplane/message/message.h"
#include "dataplane/wal/load.h"

/* Owner: the shard's core, while it has the load. Set `load` and `end`, and zero the rest. */
struct wh_wal_cursor {
	struct wh_wal_load *load;
	uint64_t end; /* the sequence number at which to stop */
	unsigned records_begun;
	struct wh_message_cursor messages;
};

bool wh_wal_cursor_next_record(struct wh_wal_cursor *cursor);

/* Returns false at the end, and at a bad record, which it then stores in the load's `damaged`. */
static inline bool wh_wal_cursor_next(struct wh_wal_cursor *cursor, struct wh_wal_message *message)
{
	do {
		while (cursor->messages.count_left > 0 &&
		       wh_message_cursor_next(&cursor->messages, message)) {
			if (message->seq >= cursor->end)
				return false;
			if (wh_wal_load_is_live(cursor->load, message->seq))
				return true;
		}
	} while (wh_wal_cursor_next_record(cursor));
	return false;
}

/* The header that a logged message has in memory. */
struct wh_message wh_wal_unpack_header(const struct wh_wal_message *message);

/* Fills in what follows that header in `copy`, and returns `copy`. */
struct wh_message *wh_wal_unpack(struct wh_wal_load *load, struct wh_ipc *ipc,
				 const struct wh_wal_message *message, struct wh_message *copy);
