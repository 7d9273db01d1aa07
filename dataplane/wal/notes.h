/* Writes a queue's notes of one kind, which format.h describes, into its shard's WAL buffer. */
#pragma once

#include "dataplane/wal/log.h"

/* Owner: the shard's core. The user sets all but `open`. */
struct wh_wal_notes {
	struct wh_wal_buffer *wal;
	uint64_t store_id;
	enum wh_note_kind kind;
	struct wh_record_builder *open;
};

/* Adds text about the message that was appended to `log` in this same call of a handler. Returns
 * where to write it. Stamps must not fall, nor be below one that was given to wh_wal_forget. */
uint8_t *wh_wal_note(struct wh_wal_notes *notes, const struct wh_wal_log *log, uint64_t stamp,
		     size_t bytes);

/* Makes the next text start a new note. Call it before freeing `notes`, too. */
void wh_wal_end_note(struct wh_wal_notes *notes);

/* Has the store remove the notes whose stamps are below this one. */
void wh_wal_forget(struct wh_wal_notes *notes, uint64_t stamp);
