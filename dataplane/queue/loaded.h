/* Walks through the live messages of a load, and checks each record as it comes to it. */
#pragma once

#include "dataplane/queue/backlog.h"
#include "dataplane/wal/load.h"

/* Owner: the shard's core, while it has the load. The caller sets the first two, and zeroes the
 * rest. */
struct wh_load_cursor {
	struct wh_load *load;
	uint64_t end; /* it stops at this number */
	unsigned records_begun;
	struct wh_message_cursor messages;
};

bool wh_load_next_record(struct wh_load_cursor *cursor);

/* Returns false at the end, or at a record that it then names in the load's `damaged`. */
static inline bool wh_load_next(struct wh_load_cursor *cursor, struct wh_stored_message *message)
{
	do {
		while (cursor->messages.count_left > 0 &&
		       wh_message_cursor_next(&cursor->messages, message)) {
			if (message->number >= cursor->end)
				return false;
			if (wh_load_is_live(cursor->load, message->number))
				return true;
		}
	} while (wh_load_next_record(cursor));
	return false;
}

/* Adds one of the load's messages to a backlog, and returns it. */
struct wh_message *wh_load_place(struct wh_load *load, struct wh_ipc *ipc,
				 const struct wh_stored_message *message,
				 struct wh_backlog *backlog, struct wh_trailer trailer);

/* Makes one on the heap, for wh_message_destroy to free. NULL if there is no room. */
struct wh_message *wh_load_message(struct wh_load *load, struct wh_ipc *ipc,
				   const struct wh_stored_message *message);
