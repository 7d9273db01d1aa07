/* Walks through the live messages of a load, and checks each record as it comes to it. */
#pragma once

#include "dataplane/log/load.h"

/* Owner: the shard's core, while it has the load. The caller sets the first two, and zeroes the
 * rest. */
struct wh_load_cursor {
	struct wh_load *load;
	uint64_t end; /* it stops at this number */
	unsigned records_begun;
	struct wh_message_cursor messages;
};

static inline bool wh_load_next_record(struct wh_load_cursor *cursor)
{
	struct wh_load *load = cursor->load;
	const struct wh_loaded_record *next = &load->records[cursor->records_begun];

	if (cursor->messages.count_left > 0) {
		load->damaged = next - 1;
		return false;
	}
	if (cursor->records_begun == load->count || next->first >= cursor->end)
		return false;
	if (!wh_record_holds(next->record, next->bytes, load->request.lane_key, next->first)) {
		load->damaged = next;
		return false;
	}
	cursor->messages = wh_message_cursor_of((const void *)next->record);
	cursor->records_begun++;
	return true;
}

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
