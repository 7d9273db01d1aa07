/* Lists the messages in one state, part by part. Each function for a part goes on from the cursor,
 * moves that, and returns whether it has reached the part's end. */
#include "dataplane/queue/classic/browse.h"
#include "dataplane/queue/classic/groups.h"
#include "dataplane/queue/classic/retry.h"

#define READY_PARTS 4 /* for each priority */

/* The first messages after the cursor, among some that are offered in any order. */
struct selection {
	struct wh_browse *browse;
	struct wh_min_heap last_first; /* its keys and tiebreaks are inverted */
	bool has_more;
};

static uint64_t time_since(const struct wh_browse *browse, uint64_t then_us)
{
	uint64_t now_us = browse->queue->base.shard->now_us;

	return now_us - WH_MIN(then_us, now_us);
}

static uint64_t time_until(const struct wh_browse *browse, uint64_t due_us)
{
	return due_us - WH_MIN(due_us, browse->queue->base.shard->now_us);
}

static struct wh_peek_entry entry_before(const struct wh_browse *browse, uint64_t key,
					 uint64_t tiebreak)
{
	return (struct wh_peek_entry){ .next = { browse->msg.from.part, key, tiebreak } };
}

/* These two move the cursor past the message, and return true, if the answer has room for it. */
static bool show(struct wh_browse *browse, struct wh_message_ref ref, struct wh_peek_entry entry)
{
	const uint8_t *before = browse->peek.entries.at;

	entry.age_us = time_since(browse, ref.chunk->enqueued_us);
	if (wh_peek_wants_more(&browse->peek))
		wh_classic_show(&browse->peek, ref, entry);
	if (browse->peek.entries.at != before)
		browse->msg.from = entry.next;
	return browse->peek.entries.at != before;
}

static bool show_logged(struct wh_browse *browse, const struct wh_wal_message *logged,
			struct wh_peek_entry entry)
{
	const uint8_t *before = browse->peek.entries.at;

	if (wh_peek_wants_more(&browse->peek))
		wh_browse_show_logged(browse, logged, entry);
	if (browse->peek.entries.at != before)
		browse->msg.from = entry.next;
	return browse->peek.entries.at != before;
}

static struct wh_swapped describe_logged(const struct wh_browse *browse,
					 const struct wh_wal_message *logged)
{
	const struct wh_classic_queue *queue = browse->queue;
	uint8_t priority = queue->source != NULL ? 0 : wh_wal_load_priority(browse->load);
	const struct wh_pager *pager = &queue->paging->pagers[priority];
	uint64_t identity = wh_logged_identity(logged->seq, priority);
	const struct wh_retry_state *retry =
		queue->retries != NULL ? wh_idmap_get(&queue->retries->states, identity) : NULL;
	uint32_t requeues = (uint32_t)wh_annotation(logged->properties, WH_ANNOTATION_REQUEUES);

	return (struct wh_swapped){ *logged, identity,
				    wh_time_index_find(&pager->enqueue_times, logged->seq),
				    retry != NULL ? retry->delivery_count : requeues,
				    logged->seq < pager->log.delivered_end || requeues > 0 };
}

void wh_browse_show_logged(struct wh_browse *browse, const struct wh_wal_message *logged,
			   struct wh_peek_entry entry)
{
	bool is_copy = entry.name.place >= WH_IN_RETRIES_SWAP;
	struct wh_swapped about =
		is_copy ? wh_swap_describe(logged) : describe_logged(browse, logged);

	if (browse->queue->source != NULL)
		entry.name.place = WH_IN_SPOOL;
	entry.name.identity = about.identity;
	entry.name.swap_seq = is_copy ? logged->seq : 0;
	entry.name.moves = wh_classic_moves(browse->queue);
	entry.offset = WH_NO_OFFSET;
	entry.age_us = time_since(browse, about.enqueued_us);
	entry.delivery_count = about.delivery_count;
	entry.redelivered = about.redelivered;
	entry.is_on_disk = true;
	wh_peek_add(&browse->peek,
		    (struct wh_peeked){ about.message.route, logged->properties, logged->body },
		    entry);
}

static bool precedes(uint64_t key, uint64_t tiebreak, const struct wh_browse_cursor *cursor)
{
	return key != cursor->key ? key < cursor->key : tiebreak < cursor->tiebreak;
}

/* Returns false if the message comes too late to be chosen, as then does any later one. */
static bool offer(struct selection *selection, struct wh_min_heap_entry entry)
{
	const struct wh_browse *browse = selection->browse;
	struct wh_heap *heap = browse->queue->base.shard->heap;
	struct wh_min_heap *chosen = &selection->last_first;

	if (precedes(entry.key, entry.tiebreak, &browse->msg.from))
		return true;
	if (chosen->count > browse->peek.wanted.count) {
		const struct wh_min_heap_entry *last = wh_min_heap_at(chosen, 0);

		selection->has_more = true;
		if (!precedes(entry.key, entry.tiebreak,
			      &(struct wh_browse_cursor){ 0, ~last->key, ~last->tiebreak }))
			return false;
		wh_min_heap_pop(chosen, heap);
	}
	entry.key = ~entry.key;
	entry.tiebreak = ~entry.tiebreak;
	wh_min_heap_push(chosen, heap, entry);
	return true;
}

/* The entries are references, or else a forwarder's copies. */
static void offer_heap(struct selection *selection, const struct wh_min_heap *entries,
		       bool are_copies)
{
	for (size_t at = 0; at < entries->count;) {
		struct wh_min_heap_entry entry = *wh_min_heap_at(entries, at);

		if (are_copies)
			entry = wh_ref_entry(entry.key, entry.tiebreak,
					     ((const struct wh_held_message *)entry.item)->ref);

		bool descends = offer(selection, entry);

		if (descends && !wh_browse_may_look(selection->browse))
			return;
		at = wh_min_heap_next(entries, at, descends);
	}
}

/* A message that was offered twice is shown once. */
static bool show_selection(struct selection *selection, bool is_by_time)
{
	struct wh_browse *browse = selection->browse;
	struct wh_heap *heap = browse->queue->base.shard->heap;
	struct wh_min_heap sorted = { 0 };
	bool has_room = true;

	while (selection->last_first.count > 0) {
		struct wh_min_heap_entry chosen = wh_min_heap_pop(&selection->last_first, heap);

		wh_min_heap_push(&sorted, heap,
				 wh_ref_entry(~chosen.key, ~chosen.tiebreak, wh_ref_of(chosen)));
	}
	while (sorted.count > 0) {
		struct wh_min_heap_entry next = wh_min_heap_pop(&sorted, heap);
		struct wh_peek_entry entry = entry_before(browse, next.key, next.tiebreak + 1);

		entry.due_in_us = is_by_time ? time_until(browse, next.key) : 0;
		if (has_room && !precedes(next.key, next.tiebreak, &browse->msg.from))
			has_room = show(browse, wh_ref_of(next), entry);
	}
	return has_room && !selection->has_more;
}

static bool list_heap(struct wh_browse *browse, const struct wh_min_heap *refs, bool is_by_time)
{
	struct selection selection = { browse };

	offer_heap(&selection, refs, false);
	return show_selection(&selection, is_by_time);
}

/* A chain is in the order of positions. */
static void offer_chain(struct selection *selection, struct wh_chunk *chunk)
{
	while (chunk != NULL && wh_browse_may_look(selection->browse) &&
	       offer(selection,
		     wh_ref_entry(chunk->position, chunk->priority, wh_ref_at(chunk, 0))))
		chunk = chunk->next;
}

static bool list_parked(struct wh_browse *browse)
{
	struct selection selection = { browse };

	WH_LIST_FOR_EACH(link, &browse->queue->groups->waiting) {
		const struct wh_parked *parked =
			WH_CONTAINER_OF(link, struct wh_parked, waiting_link);

		if (!wh_browse_may_look(browse))
			break;
		offer_chain(&selection, parked->loaded.first);
		offer_chain(&selection, parked->recent.first);
	}
	return show_selection(&selection, false);
}

/* The messages that wait for a route, or for room in a queue. */
static bool list_backoffs(struct wh_browse *browse)
{
	const struct wh_forwarder *forwarder = browse->queue->forwarder;
	struct selection selection = { browse };

	if (forwarder == NULL)
		return true;
	offer_heap(&selection, &forwarder->retrying, true);
	WH_IDMAP_FOR_EACH(slot, &forwarder->backoffs)
		offer_heap(&selection, &((const struct wh_backoff *)slot->value)->waiting, true);
	return show_selection(&selection, false);
}

/* Says whether a logged message belongs to the part, and may add to its entry. */
typedef bool logged_filter(const struct wh_browse *browse, const struct wh_wal_message *logged,
			   struct wh_peek_entry *entry, const void *context);

/* The messages of a log from `first` up to `end`. Owner: the caller. */
struct stretch {
	const struct wh_wal_log *log;
	uint64_t first, end;
	logged_filter *belongs;
	const void *context;
};

/* In a log, the cursor's tiebreak is the next sequence number. */
static bool list_stretch(struct wh_browse *browse, struct stretch stretch)
{
	struct wh_browse_cursor *from = &browse->msg.from;
	uint64_t first = WH_MAX(stretch.first, from->tiebreak);
	struct wh_wal_message logged;

	if (first >= stretch.end)
		return true;
	if (!wh_browse_load(browse, stretch.log->subqueue_id, first))
		return false;
	for (struct wh_wal_cursor cursor = { browse->load, stretch.end };
	     wh_wal_cursor_next(&cursor, &logged);) {
		struct wh_peek_entry entry = entry_before(browse, from->key, logged.seq + 1);

		if (logged.seq >= first &&
		    stretch.belongs(browse, &logged, &entry, stretch.context) &&
		    !show_logged(browse, &logged, entry))
			return false;
	}
	if (browse->load->damaged != NULL)
		return false;
	from->tiebreak =
		browse->load->end > first ? WH_MIN(browse->load->end, stretch.end) : stretch.end;
	return from->tiebreak == stretch.end;
}

/* A scan may have acked an expired message since the load was requested. */
bool wh_browse_is_paged_out(const struct wh_browse *browse, const struct wh_wal_message *logged)
{
	const struct wh_classic_queue *queue = browse->queue;
	const struct wh_pager *pager =
		&queue->paging
			 ->pagers[queue->source != NULL ? 0 : wh_wal_load_priority(browse->load)];

	return pager->disk_from != 0 && logged->seq >= pager->disk_from &&
	       !wh_wal_log_is_stale(&pager->log, logged) &&
	       wh_pager_deadline(queue->base.shard, logged) >= queue->base.shard->now_us;
}

static bool is_paged_out(const struct wh_browse *browse, const struct wh_wal_message *logged,
			 struct wh_peek_entry *entry, const void *context)
{
	(void)entry;
	(void)context;
	return wh_browse_is_paged_out(browse, logged);
}

/* The cursor's key is a position, and its tiebreak a sequence number. Each message goes by the one
 * that it keeps, so paging between two steps skips none. */
static bool list_chunk(struct wh_browse *browse, struct wh_chunk *chunk, uint32_t offset)
{
	const struct wh_browse_cursor *from = &browse->msg.from;

	for (; offset < chunk->used; offset += wh_ref_at(chunk, offset).bytes) {
		struct wh_message_ref ref = wh_ref_at(chunk, offset);
		const struct wh_message *message = wh_ref_message(ref);
		uint64_t seq = message->has_seq ? wh_message_seq(message) : 0;

		if (message->is_tombstone ||
		    (seq != 0 ? seq < from->tiebreak : wh_ref_position(ref) < from->key)) {
			wh_browse_may_look(browse);
			continue;
		}
		if (!show(browse, ref,
			  entry_before(browse, wh_ref_position(ref) + 1,
				       seq != 0 ? seq + 1 : from->tiebreak)))
			return false;
	}
	return true;
}

/* Whether the next chunk shows that all of this one's sequence numbers are below `seq`. */
static bool ends_before(const struct wh_chunk *chunk, uint64_t seq)
{
	const struct wh_message *next =
		chunk->next != NULL ? wh_message_at(chunk->next->bytes) : NULL;

	return chunk->has_seqs && next != NULL && next->has_seq && wh_message_seq(next) <= seq;
}

static bool list_undelivered(struct wh_browse *browse, const struct wh_message_list *subqueue)
{
	const struct wh_classic_queue *queue = browse->queue;
	uint32_t offset = subqueue->first_offset;

	for (struct wh_chunk *chunk = subqueue->first; chunk != NULL && wh_browse_may_look(browse);
	     chunk = chunk->next, offset = 0) {
		if (chunk->position + chunk->used >= browse->msg.from.key &&
		    !ends_before(chunk, browse->msg.from.tiebreak) &&
		    !list_chunk(browse, chunk, offset))
			return false;
	}
	if (!wh_pager_has_on_disk(queue, subqueue))
		return true;

	const struct wh_pager *pager = &queue->paging->pagers[subqueue->priority];

	return list_stretch(browse, (struct stretch){ &pager->log, pager->disk_from,
						      pager->log.next_seq, is_paged_out });
}

static bool is_parked(const struct wh_browse *browse, const struct wh_wal_message *logged,
		      struct wh_peek_entry *entry, const void *context)
{
	(void)browse;
	(void)logged;
	(void)context;
	entry->name.place = WH_IN_PARKED_SWAP;
	return true;
}

static bool list_swapped_parked(struct wh_browse *browse)
{
	const struct wh_wal_log *swap = &browse->queue->groups->swap;

	return swap->live.all.count == 0 ||
	       list_stretch(browse, (struct stretch){ swap, 1, swap->next_seq, is_parked });
}

static bool is_indexed(const struct wh_browse *browse, const struct wh_wal_message *logged,
		       struct wh_peek_entry *entry, const void *range)
{
	const struct wh_queue *queue = &browse->queue->base;

	entry->name.place = queue->args->is_delay_queue ? WH_IN_QUEUE : WH_IN_RETRIES_SWAP;
	entry->due_in_us = time_until(browse, wh_pager_deadline(queue->shard, logged));
	return wh_due_range_has(browse->queue, range, logged);
}

/* These are in the order of arrival, since only reading them all would give another. */
static bool list_due_index(struct wh_browse *browse)
{
	struct wh_classic_queue *queue = browse->queue;

	if (queue->due_index == NULL || queue->due_index->on_disk.count == 0)
		return true;

	struct wh_due_range range = wh_due_index_seek(queue->due_index, browse->msg.from.tiebreak);

	if (range.first == range.end)
		return true;
	list_stretch(browse, (struct stretch){ wh_due_index_log(queue), range.first, range.end,
					       is_indexed, &range });
	return false;
}

static bool is_deferred(const struct wh_browse *browse, const struct wh_wal_message *logged,
			struct wh_peek_entry *entry, const void *context)
{
	(void)browse;
	(void)logged;
	(void)context;
	entry->name.place = WH_IN_DEFERRED;
	entry->is_in_transit = true;
	return true;
}

/* Deferred ranges are ordered by subqueue, then those in memory first, and then by age. */
static struct wh_browse_cursor last_of(const struct wh_deferred_range *range)
{
	if (range->refs.chunk == NULL)
		return (struct wh_browse_cursor){ 0, 2u * range->priority + 1,
						  range->first_seq + range->totals.all.count - 1 };
	return (struct wh_browse_cursor){ 0, 2 * (uint64_t)range->priority,
					  wh_ref_position(range->refs) + range->refs.bytes - 1 };
}

static void list_deferred_range(struct wh_browse *browse, const struct wh_deferred_range *range)
{
	struct wh_browse_cursor *from = &browse->msg.from, last = last_of(range);
	struct wh_message_ref ref = range->refs;

	if (from->key != last.key)
		*from = (struct wh_browse_cursor){ from->part, last.key };
	if (ref.chunk == NULL) {
		list_stretch(browse,
			     (struct stretch){ &browse->queue->paging->pagers[range->priority].log,
					       range->first_seq, last.tiebreak + 1, is_deferred });
		return;
	}
	for (; wh_ref_position(ref) <= last.tiebreak; ref.offset += ref.bytes) {
		ref = wh_ref_at(ref.chunk, ref.offset);

		struct wh_peek_entry entry =
			entry_before(browse, last.key, wh_ref_position(ref) + ref.bytes);

		entry.name.place = WH_IN_DEFERRED;
		entry.is_in_transit = true;
		if (wh_ref_position(ref) >= from->tiebreak && !show(browse, ref, entry))
			return;
	}
}

static bool list_deferred(struct wh_browse *browse)
{
	const struct wh_deferred_range *next = NULL;
	struct wh_browse_cursor least = { 0, UINT64_MAX };

	if (browse->queue->deferred == NULL)
		return true;
	WH_LIST_FOR_EACH(link, &browse->queue->deferred->ranges) {
		const struct wh_deferred_range *range =
			WH_CONTAINER_OF(link, struct wh_deferred_range, link);
		struct wh_browse_cursor last = last_of(range);

		if (!wh_browse_may_look(browse))
			break;
		if (!precedes(last.key, last.tiebreak, &browse->msg.from) &&
		    precedes(last.key, last.tiebreak, &least)) {
			next = range;
			least = last;
		}
	}
	if (next != NULL)
		list_deferred_range(browse, next);
	return next == NULL;
}

static bool list_ready(struct wh_browse *browse, uint64_t part)
{
	struct wh_classic_queue *queue = browse->queue;
	const struct wh_message_list *subqueue =
		&queue->subqueues[queue->subqueue_count - 1 - part / READY_PARTS];
	bool has_parked = subqueue == queue->subqueues && queue->groups != NULL;

	switch (part % READY_PARTS) {
	case 0:
		return list_heap(browse, &subqueue->requeued, false);
	case 1:
		return !has_parked || list_parked(browse);
	case 2:
		return !has_parked || list_swapped_parked(browse);
	default:
		return list_undelivered(browse, subqueue);
	}
}

static bool list_unacknowledged(struct wh_browse *browse, uint64_t part)
{
	struct wh_peek *peek = &browse->peek;

	(void)part;
	peek->wanted.consumer = browse->msg.from.key;
	peek->wanted.number = browse->msg.from.tiebreak;
	wh_classic_show_unacknowledged(peek);
	if (peek->latest != NULL)
		browse->msg.from = peek->latest->next;
	return wh_peek_wants_more(peek);
}

static bool list_delayed(struct wh_browse *browse, uint64_t part)
{
	const struct wh_retries *retries = browse->queue->retries;

	if (part == 1)
		return retries == NULL || list_heap(browse, &retries->delayed, true);
	return part == 0 ? list_backoffs(browse) : list_due_index(browse);
}

static bool list_dead(struct wh_browse *browse, uint64_t part)
{
	struct wh_classic_queue *queue = browse->queue, *spool = queue->spool;

	if (part == 2)
		return list_deferred(browse);
	if (spool == NULL)
		return true;
	browse->queue = spool;
	browse->peek.queue = &spool->base;

	bool is_finished =
		part == 0 ? list_backoffs(browse) : list_undelivered(browse, spool->subqueues);

	browse->queue = queue;
	browse->peek.queue = &queue->base;
	return is_finished;
}

enum wh_browse_outcome wh_browse_list(struct wh_browse *browse)
{
	const struct {
		bool (*list)(struct wh_browse *browse, uint64_t part);
		unsigned parts;
	} states[] = {
		[WH_BROWSE_READY] = { list_ready, READY_PARTS * browse->queue->subqueue_count },
		[WH_BROWSE_UNACKNOWLEDGED] = { list_unacknowledged, 1 },
		[WH_BROWSE_DELAYED] = { list_delayed, 3 },
		[WH_BROWSE_DEAD] = { list_dead, 3 },
	};
	struct wh_browse_cursor *from = &browse->msg.from;

	for (; from->part < states[browse->msg.state].parts;
	     *from = (struct wh_browse_cursor){ from->part + 1 }) {
		browse->looks = WH_BROWSE_LOOKS_MAX;
		if (!states[browse->msg.state].list(browse, from->part))
			return WH_BROWSE_DONE;
	}
	return WH_BROWSE_ENDED;
}
