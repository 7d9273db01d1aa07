/* Gives each long stream segments of its own, so that retention deletes whole files.
 *
 * A stream's messages are first written to the shared WAL, where one sync covers every queue. A
 * stream that is written fast fills segments by itself there. Otherwise this finds a segment's
 * worth of its messages that lie among others, and has the compactor move them to a new segment. */
#include "control/store/private.h"

#define WORK_PER_STEP 4096
#define REST_US_PER_WORK 50
#define REST_US_MIN (WH_SECOND_US / 2)

/* While the WAL fills segments faster than this, other records would crowd the new segment. */
#define CALM_US (WH_SECOND_US / 4)

#define HEADROOM_SEGMENTS 4

/* The rest of a segment is left for padding, and for what others write meanwhile. */
static uint64_t gathered_bytes(const struct wh_store *store)
{
	return store->settings.segment_bytes / 16 * 15;
}

static bool is_long_stream(const struct wh_store *store, const struct wh_index_subqueue *subqueue)
{
	return wh_subqueue_is(subqueue->id, WH_SUBQUEUE_STREAM) &&
	       subqueue->live_bytes >= store->settings.segment_bytes;
}

bool wh_gather_awaits_retention(const struct wh_store *store,
				const struct wh_store_segment *segment)
{
	const struct wh_index_subqueue *stream =
		segment->stream != 0 ? wh_index_find(&store->index, segment->stream) : NULL;

	return stream != NULL && is_long_stream(store, stream) &&
	       wh_extent_seek(stream, 0)->segment == segment && !wh_space_is_low(store);
}

static bool may_gather(const struct wh_store *store)
{
	return store->state == WH_STORE_OPEN && store->writer.is_opened &&
	       store->compactor.state == WH_COMPACTOR_IDLE &&
	       wh_store_now_us(store) >= store->compactor.retry_us &&
	       wh_store_now_us(store) >= store->writer.head_began_us + CALM_US &&
	       !wh_space_is_low(store) &&
	       wh_store_free_bytes(store) >
		       store->settings.free_bytes_min +
			       HEADROOM_SEGMENTS * store->settings.segment_bytes;
}

/* Judges the run that has just ended. Returns whether the compactor was started. */
static bool end_run(struct wh_store *store, struct wh_index_subqueue *stream)
{
	struct wh_gather_scan *scan = &store->gatherer.scan;

	if (scan->run_bytes >= wh_segment_dense_bytes(store->settings.segment_bytes)) {
		stream->gathered_end = scan->seq;
		scan->loose_bytes = scan->full_end = 0;
	}
	scan->run_bytes = 0;
	if (scan->full_end == 0)
		return false;
	wh_compactor_gather(store, stream, scan->full_end, gathered_bytes(store));
	stream->gathered_end = scan->full_end;
	store->gatherer.has_gathered = true;
	return true;
}

/* Looks at the stream's next extent. Returns false when the stream is done with for now. */
static bool scan_next(struct wh_store *store, struct wh_index_subqueue *stream)
{
	struct wh_gather_scan *scan = &store->gatherer.scan;

	if (scan->stream != stream->id)
		*scan = (struct wh_gather_scan){ stream->id, stream->gathered_end };

	const struct wh_extent *extent = wh_extent_seek(stream, scan->seq);

	if (extent == NULL) {
		if (scan->run_segment != store->writer.head.segment)
			end_run(store, stream);
		return false;
	}
	if (extent->segment->number != scan->run_segment && end_run(store, stream))
		return false;
	scan->run_segment = extent->segment->number;
	scan->run_bytes += wh_extent_live_bytes(extent);
	scan->loose_bytes += wh_extent_live_bytes(extent);
	scan->seq = wh_extent_end(extent);
	if (scan->full_end == 0 && scan->loose_bytes >= gathered_bytes(store))
		scan->full_end = scan->seq;
	return true;
}

bool wh_gather_advance(struct wh_store *store)
{
	struct wh_gatherer *self = &store->gatherer;
	struct wh_index *index = &store->index;
	struct wh_list **cursor = &index->cursors[WH_CURSOR_GATHERER];

	if (index->stream_count == 0 || wh_store_now_us(store) < self->next_us ||
	    !may_gather(store))
		return false;
	if (*cursor == NULL)
		*cursor = index->subqueues.next;
	for (unsigned left = WORK_PER_STEP; left > 0 && store->compactor.state == WH_COMPACTOR_IDLE;
	     left--, self->work++) {
		if (*cursor == &index->subqueues) {
			/* After a gathering, more of the stream may be waiting. */
			if (!self->has_gathered)
				self->next_us = wh_store_now_us(store) +
						WH_MAX(self->work * REST_US_PER_WORK, REST_US_MIN);
			self->work = 0;
			self->has_gathered = false;
			*cursor = NULL;
			break;
		}

		struct wh_index_subqueue *subqueue =
			WH_CONTAINER_OF(*cursor, struct wh_index_subqueue, link);

		if (!is_long_stream(store, subqueue) || !scan_next(store, subqueue)) {
			self->scan.stream = 0;
			*cursor = subqueue->link.next;
		}
	}
	return true;
}
