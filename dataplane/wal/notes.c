#include "dataplane/wal/notes.h"

#include "dataplane/wal/record_builder.h"

#define USUAL_BYTES (16 * WH_KIB)

static bool continues(const struct wh_record_builder *open,
		      const struct wh_messages_record *messages, size_t bytes)
{
	if (open == NULL || open->used + bytes > USUAL_BYTES)
		return false;

	const struct wh_note_record *note = (const void *)open->bytes;

	return note->head.key == messages->head.key && note->first == messages->first;
}

uint8_t *wh_wal_note(struct wh_wal_notes *notes, const struct wh_wal_log *log, uint64_t stamp,
		     size_t bytes)
{
	const struct wh_messages_record *messages = (const void *)log->messages->bytes;

	if (!continues(notes->open, messages, bytes)) {
		struct wh_record head = { .type = WH_RECORD_NOTE,
					  .flags = notes->kind,
					  .key = log->subqueue_id };

		wh_wal_enqueue_before(notes->wal,
				      wh_builder_create(notes->wal, &notes->open, head,
							sizeof(struct wh_note_record), bytes),
				      log->messages);
	}

	uint8_t *text = wh_builder_extend(notes->wal, notes->open, bytes);
	struct wh_note_record *note = (void *)notes->open->bytes;

	note->stamp = stamp;
	note->first = messages->first;
	note->text_bytes += bytes;
	return text;
}

void wh_wal_end_note(struct wh_wal_notes *notes)
{
	wh_builder_close(notes->open);
}

void wh_wal_forget(struct wh_wal_notes *notes, uint64_t stamp)
{
	struct wh_record head = { .type = WH_RECORD_FORGET,
				  .flags = notes->kind,
				  .key = wh_subqueue_id(notes->store_id, 0) };
	struct wh_record_builder *builder =
		wh_builder_create(notes->wal, NULL, head, sizeof(struct wh_forget_record), 0);

	((struct wh_forget_record *)(void *)builder->bytes)->stamp = stamp;
	wh_wal_enqueue(notes->wal, &builder->entry, false);
}
