/* Reads every live persistent message, as a broker would, and compares the totals. */
#include <inttypes.h>
#include <stdio.h>

#include "control/fsck/private.h"

struct verifier {
	struct wh_fsck *fsck;
	struct wh_salvage *salvage;
	struct wh_fsck_definition *queue;
	const struct wh_index_subqueue *subqueue;
	struct wh_totals found; /* in this subqueue */
};

/* Returns how many live messages the record has, including transient ones. */
static uint32_t read_messages(struct verifier *verifier, const struct wh_extent *extent,
			      const struct wh_messages_record *record)
{
	struct wh_message_cursor cursor = wh_message_cursor_of(record);
	struct wh_wal_message message;
	uint32_t live = 0;

	while (wh_message_cursor_next(&cursor, &message) && message.seq < wh_extent_end(extent)) {
		bool delivered = message.seq < verifier->subqueue->delivered_end &&
				 !wh_subqueue_is(verifier->subqueue->id, WH_SUBQUEUE_STREAM);

		if (!wh_extent_is_live(extent, message.seq))
			continue;
		live++;
		if (!message.persistent)
			continue;
		wh_totals_add(&verifier->found, (struct wh_totals){ 1, message.body.size });
		verifier->queue->redelivered += delivered;
		if (verifier->salvage != NULL)
			wh_salvage_message(verifier->salvage, verifier->subqueue->id, message,
					   delivered);
	}
	return live;
}

/* Returns how many of the extent's live messages cannot be read. */
static uint32_t read_extent(struct verifier *verifier, const struct wh_extent *extent)
{
	struct wh_fsck *fsck = verifier->fsck;
	size_t skip = extent->offset % WH_DISK_ALIGNMENT;
	struct wh_scanner scanner = wh_recovery_scanner(&fsck->recovery, extent->segment->number);
	uint32_t lost = extent->live;

	wh_scanner_read(&scanner, extent->offset - skip, wh_block_footprint(skip + extent->bytes));

	const void *record = scanner.window + skip;

	if (extent->bytes > 0 && scanner.window_bytes >= skip + extent->bytes &&
	    wh_record_holds(record, wh_index_salt(&fsck->index, extent->segment), extent->bytes,
			    verifier->subqueue->id, extent->first))
		lost -= read_messages(verifier, extent, record);
	wh_scanner_free(&scanner);
	if (lost > 0)
		wh_fsck_add_loss(
			fsck, (struct wh_wal_position){ extent->segment->number, extent->offset },
			"a record of messages is missing or malformed",
			(struct wh_fsck_loss){ verifier->queue->store_id, lost });
	return lost;
}

/* The broker reports a subqueue's totals to clients without reading its messages. */
static void check_totals(struct verifier *verifier)
{
	struct wh_totals totals = verifier->subqueue->persistent, found = verifier->found;
	char what[WH_DAMAGE_TEXT_BYTES];

	if (totals.count == found.count && totals.body_bytes == found.body_bytes)
		return;
	snprintf(what, sizeof(what),
		 "a queue is tallied at %" PRIu64 " messages of %" PRIu64 " bytes, but has %" PRIu64
		 " of %" PRIu64,
		 totals.count, totals.body_bytes, found.count, found.body_bytes);
	wh_fsck_add_loss(verifier->fsck, (struct wh_wal_position){ 0 }, what,
			 (struct wh_fsck_loss){ verifier->queue->store_id,
						totals.count - WH_MIN(found.count, totals.count) });
}

static void read_subqueue(struct verifier *verifier)
{
	const struct wh_index_subqueue *subqueue = verifier->subqueue;
	uint64_t lost = 0;

	for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
	     extent = wh_extent_next(subqueue, extent)) {
		if (verifier->salvage != NULL && verifier->salvage->error != 0)
			return;
		lost += read_extent(verifier, extent);
	}
	if (!verifier->fsck->is_rebuilt) {
		if (lost == 0)
			check_totals(verifier);
		/* Unlike the extents' counts, the totals leave out transient messages. */
		lost = subqueue->persistent.count -
		       WH_MIN(verifier->found.count, subqueue->persistent.count);
	}
	wh_totals_add(&verifier->queue->readable, verifier->found);
	verifier->queue->lost += lost;
	if (verifier->salvage != NULL && wh_subqueue_is(subqueue->id, WH_SUBQUEUE_STREAM))
		wh_salvage_stream_end(verifier->salvage, subqueue);
}

/* A queue that has lost messages forgets its ids, so that those messages can be published again. */
static void salvage_ids(const struct wh_fsck *fsck, struct wh_salvage *salvage,
			const struct wh_fsck_definition *queue)
{
	const struct wh_index_definition *stored =
		wh_idmap_get(&fsck->index.definitions_by_id, queue->store_id);

	if (fsck->is_rebuilt || queue->lost > 0 || stored == NULL || stored->notes == NULL)
		return;
	WH_LIST_FOR_EACH(link, &stored->notes[WH_NOTE_IDS])
		wh_salvage_ids(salvage,
			       WH_CONTAINER_OF(link, struct wh_index_note, queue_link)->record);
}

void wh_fsck_verify(struct wh_fsck *fsck, struct wh_salvage *salvage)
{
	for (size_t at = 0; at < fsck->definitions.count; at++) {
		struct wh_fsck_definition *definition = fsck->definitions.items[at];

		if (salvage != NULL && definition->why_dropped == NULL)
			wh_salvage_define(salvage, definition->store_id, definition->text);
		if (!wh_fsck_is_queue(definition))
			continue;
		for (unsigned nth = 0; nth < WH_LASTING_SUBQUEUES; nth++) {
			const struct wh_index_subqueue *subqueue = wh_index_find(
				&fsck->index, wh_nth_subqueue_id(definition->store_id, nth));

			if (subqueue != NULL)
				read_subqueue(
					&(struct verifier){ fsck, salvage, definition, subqueue });
		}
		if (salvage != NULL)
			salvage_ids(fsck, salvage, definition);
	}
}
