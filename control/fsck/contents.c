#include "control/fsck/contents.h"

#include <inttypes.h>
#include <stdio.h>

struct reading {
	struct wh_survey *survey;
	struct wh_salvage *salvage;
	struct wh_ctl_definition *queue;
	const struct wh_index_subqueue *subqueue;
	struct wh_totals found; /* in the lane */
};

/* Returns how many of its live messages there were, transient or not. */
static uint32_t read_messages(struct reading *reading, const struct wh_extent *extent,
			      const struct wh_messages_record *record)
{
	struct wh_message_cursor cursor = wh_message_cursor_of(record);
	struct wh_wal_message message;
	uint32_t live = 0;

	while (wh_message_cursor_next(&cursor, &message) && message.seq < wh_extent_end(extent)) {
		bool delivered = message.seq < reading->subqueue->delivered_end;

		if (!wh_extent_is_live(extent, message.seq))
			continue;
		live++;
		if (!message.persistent)
			continue;
		wh_totals_add(&reading->found, (struct wh_totals){ 1, message.body.size });
		reading->queue->redelivered += delivered;
		if (reading->salvage != NULL)
			wh_salvage_message(reading->salvage, reading->subqueue->key, message,
					   delivered);
	}
	return live;
}

/* Returns how many of its live messages cannot be read. */
static uint32_t read_extent(struct reading *reading, const struct wh_extent *extent)
{
	struct wh_survey *survey = reading->survey;
	size_t skip = extent->offset % WH_DISK_ALIGNMENT;
	size_t bytes = wh_block_footprint(skip + extent->bytes);
	void *memory = wh_heap_alloc(survey->heap, bytes + WH_DISK_ALIGNMENT);
	struct wh_disk_piece piece = { wh_disk_align(memory), bytes };
	struct wh_disk_request request = { WH_DISK_READ, .offset = extent->offset - skip,
					   .pieces = &piece, .piece_count = 1 };
	const void *record = piece.data + skip;
	uint32_t lost = extent->live;

	wh_store_file_name(request.name, extent->segment->number);
	survey->disk->ops->run(survey->disk, &request);
	if (extent->bytes > 0 && request.result >= (int64_t)(skip + extent->bytes) &&
	    wh_extent_matches(extent, reading->subqueue, record))
		lost -= read_messages(reading, extent, record);
	wh_heap_free(survey->heap, memory);
	if (lost > 0)
		wh_damages_charge(
			&survey->damages,
			(struct wh_wal_position){ extent->segment->number, extent->offset },
			"a record of messages is missing or malformed",
			(struct wh_damage_cost){ reading->queue->key, lost });
	return lost;
}

/* The broker tells clients these numbers without reading the messages. */
static void check_tally(struct reading *reading)
{
	struct wh_totals tally = reading->subqueue->persistent, found = reading->found;
	char what[WH_DAMAGE_TEXT_BYTES];

	if (tally.count == found.count && tally.body_bytes == found.body_bytes)
		return;
	snprintf(what, sizeof(what),
		 "a queue is tallied at %" PRIu64 " messages of %" PRIu64 " bytes, but has %" PRIu64
		 " of %" PRIu64,
		 tally.count, tally.body_bytes, found.count, found.body_bytes);
	wh_damages_charge(
		&reading->survey->damages, (struct wh_wal_position){ 0 }, what,
		(struct wh_damage_cost){ reading->queue->key,
					 tally.count - WH_MIN(found.count, tally.count) });
}

static void read_subqueue(struct reading *reading)
{
	const struct wh_index_subqueue *subqueue = reading->subqueue;
	uint64_t lost = 0;

	for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
	     extent = wh_extent_next(subqueue, extent)) {
		if (reading->salvage != NULL && reading->salvage->error != 0)
			return;
		lost += read_extent(reading, extent);
	}
	if (!reading->survey->is_rebuilt) {
		if (lost == 0)
			check_tally(reading);
		/* Unlike the extents, this leaves out transient messages. */
		lost = subqueue->persistent.count -
		       WH_MIN(reading->found.count, subqueue->persistent.count);
	}
	wh_totals_add(&reading->queue->readable, reading->found);
	reading->queue->lost += lost;
}

void wh_ctl_read_contents(struct wh_survey *survey, const struct wh_vector *definitions,
			  struct wh_salvage *salvage)
{
	for (size_t at = 0; at < definitions->count; at++) {
		struct wh_ctl_definition *definition = definitions->items[at];

		if (salvage != NULL && definition->why_dropped == NULL)
			wh_salvage_define(salvage, definition->key, definition->text);
		if (!wh_ctl_definition_is(definition, WH_QUEUE_DECLARE))
			continue;
		for (unsigned nth = 0; nth <= WH_SPOOL_SUBQUEUE; nth++) {
			const struct wh_index_subqueue *subqueue =
				wh_idmap_get(&survey->catalog.subqueues_by_key,
					     wh_nth_subqueue_id(definition->key, nth));

			if (subqueue != NULL)
				read_subqueue(
					&(struct reading){ survey, salvage, definition, subqueue });
		}
	}
}
