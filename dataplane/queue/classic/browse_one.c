/* Finds a message by its name, and reads or removes it. Memory is searched in one step, so a
 * message that changes its state cannot be missed, unless it has moved to where the search's looks
 * do not reach. Its listing's cursor leads to where it was. Each search returns WH_BROWSE_GONE if
 * it finds none. */
#include "dataplane/queue/classic/browse.h"
#include "dataplane/queue/classic/groups.h"
#include "dataplane/queue/classic/retry.h"

static uint8_t priority_of(const struct wh_browse *browse)
{
	return (uint8_t)(browse->msg.name.identity >> WH_IDENTITY_PRIORITY_SHIFT);
}

/* Its sequence number, or else one more than its position. */
static uint64_t number_of(const struct wh_browse *browse)
{
	return browse->msg.name.identity >> WH_IDENTITY_SEQ_SHIFT;
}

static bool is_logged(const struct wh_browse *browse)
{
	return (browse->msg.name.identity & WH_IDENTITY_LOGGED) != 0;
}

static bool is_named(const struct wh_browse *browse, struct wh_message_ref ref)
{
	return wh_identity_of(ref) == browse->msg.name.identity;
}

static bool reads(const struct wh_browse *browse)
{
	return browse->msg.action == WH_BROWSE_READ;
}

static enum wh_browse_outcome read_ref(struct wh_browse *browse, struct wh_message_ref ref,
				       enum wh_browse_outcome outcome)
{
	if (reads(browse)) {
		uint64_t age_us = browse->queue->base.shard->now_us - ref.chunk->enqueued_us;

		wh_classic_show(
			&browse->peek, ref,
			(struct wh_peek_entry){ .age_us = age_us, .next = browse->msg.from });
		wh_browse_keep(browse, wh_ref_message(ref));
	}
	return outcome;
}

static enum wh_browse_outcome discard(struct wh_classic_queue *queue, struct wh_message_ref ref,
				      bool is_ready)
{
	if (is_ready)
		wh_queue_count_ready(&queue->base, -1, -(uint64_t)wh_ref_message(ref)->body_bytes);
	wh_classic_discard(queue, ref, 0);
	return WH_BROWSE_DONE;
}

static struct wh_message_ref ref_at(const struct wh_min_heap *entries, size_t at, bool are_copies)
{
	const struct wh_min_heap_entry *entry = wh_min_heap_at(entries, at);

	return are_copies ? ((const struct wh_held_message *)entry->item)->ref : wh_ref_of(*entry);
}

/* The entries are references, or else a forwarder's copies. Returns the count if it finds none. */
typedef size_t heap_search(struct wh_browse *browse, const struct wh_min_heap *entries,
			   bool are_copies);

static size_t index_as_listed(struct wh_browse *browse, const struct wh_min_heap *entries,
			      bool are_copies)
{
	const struct wh_browse_cursor *listed = &browse->msg.from;
	size_t at = wh_min_heap_find(
		entries, (struct wh_min_heap_entry){ listed->key, listed->tiebreak - 1 },
		&browse->looks);

	return at < entries->count && is_named(browse, ref_at(entries, at, are_copies))
		       ? at
		       : entries->count;
}

static size_t index_anywhere(struct wh_browse *browse, const struct wh_min_heap *entries,
			     bool are_copies)
{
	for (size_t at = 0; at < entries->count && wh_browse_may_look(browse); at++) {
		if (is_named(browse, ref_at(entries, at, are_copies)))
			return at;
	}
	return entries->count;
}

static size_t index_in(struct wh_browse *browse, const struct wh_min_heap *refs)
{
	size_t at = index_as_listed(browse, refs, false);

	return at < refs->count ? at : index_anywhere(browse, refs, false);
}

static enum wh_browse_outcome search_requeued(struct wh_browse *browse)
{
	struct wh_message_list *subqueue = &browse->queue->subqueues[priority_of(browse)];
	size_t at = index_in(browse, &subqueue->requeued);

	if (at == subqueue->requeued.count)
		return WH_BROWSE_GONE;

	struct wh_message_ref ref = wh_ref_of(*wh_min_heap_at(&subqueue->requeued, at));

	if (reads(browse))
		return read_ref(browse, ref, WH_BROWSE_DONE);
	wh_min_heap_remove(&subqueue->requeued, browse->queue->base.shard->heap, at);
	subqueue->ready--;
	return discard(browse->queue, ref, true);
}

/* Returns the first message from that offset on, or a reference without a chunk. */
static struct wh_message_ref first_live(struct wh_browse *browse, struct wh_chunk *chunk,
					uint32_t offset)
{
	for (; offset < chunk->used; offset += wh_ref_at(chunk, offset).bytes) {
		if (!wh_message_at(&chunk->bytes[offset])->is_tombstone)
			return wh_ref_at(chunk, offset);
		wh_browse_may_look(browse);
	}
	return (struct wh_message_ref){ 0 };
}

/* Identities grow along the list, among the logged messages and among the others. So the message
 * lies in the last chunk of its kind that does not begin after it. */
static enum wh_browse_outcome search_undelivered(struct wh_browse *browse)
{
	struct wh_classic_queue *queue = browse->queue;
	struct wh_message_list *subqueue = &queue->subqueues[priority_of(browse)];
	struct wh_message_ref ref = { 0 };
	uint32_t offset = subqueue->first_offset;

	for (struct wh_chunk *chunk = subqueue->first; chunk != NULL && wh_browse_may_look(browse);
	     chunk = chunk->next, offset = 0) {
		struct wh_message_ref first = first_live(browse, chunk, offset);

		if (first.chunk == NULL || chunk->has_seqs != is_logged(browse))
			continue;
		if (wh_identity_of(first) > browse->msg.name.identity)
			break;
		ref = first;
	}
	while (ref.chunk != NULL && !is_named(browse, ref))
		ref = first_live(browse, ref.chunk, ref.offset + ref.bytes);
	if (ref.chunk == NULL)
		return WH_BROWSE_GONE;
	if (reads(browse))
		return read_ref(browse, ref, WH_BROWSE_DONE);
	return discard(queue, wh_message_list_take_at(subqueue, queue->base.shard->heap, ref),
		       true);
}

static struct wh_chunk *find_in_chain(struct wh_browse *browse, struct wh_chunk *chunk,
				      uint64_t last_position)
{
	for (; chunk != NULL && chunk->position <= last_position && wh_browse_may_look(browse);
	     chunk = chunk->next) {
		if (is_named(browse, wh_ref_at(chunk, 0)))
			return chunk;
	}
	return NULL;
}

static enum wh_browse_outcome search_parked_up_to(struct wh_browse *browse, uint64_t last_position)
{
	struct wh_classic_queue *queue = browse->queue;

	if (queue->groups == NULL)
		return WH_BROWSE_GONE;
	WH_LIST_FOR_EACH(link, &queue->groups->waiting) {
		if (!wh_browse_may_look(browse))
			break;

		struct wh_parked *parked = WH_CONTAINER_OF(link, struct wh_parked, waiting_link);
		struct wh_chunk *loaded =
			find_in_chain(browse, parked->loaded.first, last_position);
		struct wh_chunk *chunk =
			loaded ?: find_in_chain(browse, parked->recent.first, last_position);

		if (chunk == NULL)
			continue;
		if (reads(browse))
			return read_ref(browse, wh_ref_at(chunk, 0), WH_BROWSE_DONE);
		wh_parked_withdraw(queue, parked,
				   loaded != NULL ? &parked->loaded : &parked->recent, chunk);
		return discard(queue, wh_ref_at(chunk, 0), true);
	}
	return WH_BROWSE_GONE;
}

static enum wh_browse_outcome search_parked_as_listed(struct wh_browse *browse)
{
	return search_parked_up_to(browse, browse->msg.from.key);
}

static enum wh_browse_outcome search_parked(struct wh_browse *browse)
{
	return search_parked_up_to(browse, UINT64_MAX);
}

static enum wh_browse_outcome search_delayed(struct wh_browse *browse)
{
	struct wh_classic_queue *queue = browse->queue;

	if (queue->retries == NULL)
		return WH_BROWSE_GONE;

	const struct wh_min_heap *delayed = &queue->retries->delayed;
	size_t at = index_in(browse, delayed);

	if (at == delayed->count)
		return WH_BROWSE_GONE;
	return reads(browse)
		       ? read_ref(browse, wh_ref_of(*wh_min_heap_at(delayed, at)), WH_BROWSE_DONE)
		       : discard(queue, wh_delay_take_at(queue, at), false);
}

static bool search_copies(struct wh_browse *browse, const struct wh_min_heap *copies,
			  heap_search *search)
{
	size_t at = search(browse, copies, true);

	if (at == copies->count)
		return false;
	if (reads(browse))
		read_ref(browse, ref_at(copies, at, true), WH_BROWSE_DONE);
	else
		wh_forwarder_discard(browse->queue->forwarder, *wh_min_heap_at(copies, at));
	return true;
}

static bool search_backoffs(struct wh_browse *browse, heap_search *search)
{
	const struct wh_forwarder *forwarder = browse->queue->forwarder;

	WH_IDMAP_FOR_EACH(slot, &forwarder->backoffs) {
		if (search_copies(browse, &((const struct wh_backoff *)slot->value)->waiting,
				  search))
			return true;
	}
	return false;
}

static enum wh_browse_outcome search_forwarded(struct wh_browse *browse)
{
	const struct wh_forwarder *forwarder = browse->queue->forwarder;

	if (forwarder == NULL)
		return WH_BROWSE_GONE;

	const struct wh_held_message *sent =
		wh_forwarder_find_sent(forwarder, browse->msg.name.identity);

	if (sent != NULL)
		return read_ref(browse, sent->ref, WH_BROWSE_IN_TRANSIT);
	return search_copies(browse, &forwarder->retrying, index_as_listed) ||
			       search_backoffs(browse, index_as_listed) ||
			       search_copies(browse, &forwarder->retrying, index_anywhere) ||
			       search_backoffs(browse, index_anywhere)
		       ? WH_BROWSE_DONE
		       : WH_BROWSE_GONE;
}

static enum wh_browse_outcome search_consumer(struct wh_browse *browse,
					      const struct wh_classic_consumer *consumer, size_t at)
{
	for (; at < consumer->deliveries.end && wh_browse_may_look(browse); at++) {
		const struct wh_delivery *delivery = wh_delivery_at(consumer, at);

		if (delivery->entry.alive && is_named(browse, delivery->ref))
			return read_ref(browse, delivery->ref, WH_BROWSE_HELD);
	}
	return WH_BROWSE_GONE;
}

static enum wh_browse_outcome search_deliveries_as_listed(struct wh_browse *browse)
{
	const struct wh_browse_cursor *listed = &browse->msg.from;

	WH_LIST_FOR_EACH(link, &browse->queue->base.consumers) {
		const struct wh_classic_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_classic_consumer, base.queue_link);

		if (consumer->base.id == listed->key)
			return search_consumer(browse, consumer,
					       wh_window_seek(&consumer->deliveries,
							      sizeof(struct wh_delivery),
							      listed->tiebreak - 1));
	}
	return WH_BROWSE_GONE;
}

static enum wh_browse_outcome search_deliveries(struct wh_browse *browse)
{
	WH_LIST_FOR_EACH(link, &browse->queue->base.consumers) {
		const struct wh_classic_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_classic_consumer, base.queue_link);

		if (search_consumer(browse, consumer, consumer->deliveries.first) == WH_BROWSE_HELD)
			return WH_BROWSE_HELD;
	}
	return WH_BROWSE_GONE;
}

static enum wh_browse_outcome search_deferred(struct wh_browse *browse)
{
	if (browse->queue->deferred == NULL)
		return WH_BROWSE_GONE;
	WH_LIST_FOR_EACH(link, &browse->queue->deferred->ranges) {
		const struct wh_deferred_range *range =
			WH_CONTAINER_OF(link, struct wh_deferred_range, link);
		bool is_in_wal = range->refs.chunk == NULL;
		uint64_t first = is_in_wal ? range->first_seq : wh_ref_position(range->refs) + 1;

		if (!wh_browse_may_look(browse))
			break;
		if (range->priority == priority_of(browse) && is_in_wal == is_logged(browse) &&
		    number_of(browse) - first <
			    (is_in_wal ? range->totals.all.count : range->refs.bytes))
			return WH_BROWSE_IN_TRANSIT;
	}
	return WH_BROWSE_GONE;
}

/* Returns WH_BROWSE_DONE if the log has that message. */
static enum wh_browse_outcome load_one(struct wh_browse *browse, const struct wh_wal_log *log,
				       uint64_t seq, struct wh_wal_message *logged)
{
	if (seq >= log->next_seq)
		return WH_BROWSE_GONE;
	if (!wh_browse_load(browse, log->subqueue_id, seq))
		return WH_BROWSE_BUSY;
	for (struct wh_wal_cursor cursor = { browse->load, seq + 1 };
	     wh_wal_cursor_next(&cursor, logged);) {
		if (logged->seq == seq)
			return WH_BROWSE_DONE;
	}
	return WH_BROWSE_GONE;
}

static enum wh_browse_outcome read_logged(struct wh_browse *browse,
					  const struct wh_wal_message *logged, bool is_copy)
{
	struct wh_wal_message original = is_copy ? wh_swap_describe(logged).message : *logged;

	wh_browse_show_logged(
		browse, logged,
		(struct wh_peek_entry){ .name.place = is_copy ? browse->msg.name.place : 0,
					.next = browse->msg.from });
	wh_browse_keep_logged(browse, &original);
	return WH_BROWSE_DONE;
}

static enum wh_browse_outcome search_paged_out(struct wh_browse *browse)
{
	struct wh_classic_queue *queue = browse->queue;
	struct wh_wal_message logged;

	if (!is_logged(browse) ||
	    !wh_pager_has_on_disk(queue, &queue->subqueues[priority_of(browse)]))
		return WH_BROWSE_GONE;

	struct wh_pager *pager = &queue->paging->pagers[priority_of(browse)];
	enum wh_browse_outcome outcome =
		number_of(browse) >= pager->disk_from
			? load_one(browse, &pager->log, number_of(browse), &logged)
			: WH_BROWSE_GONE;

	if (outcome != WH_BROWSE_DONE)
		return outcome;
	if (!wh_browse_is_paged_out(browse, &logged))
		return WH_BROWSE_GONE;
	if (reads(browse))
		return read_logged(browse, &logged, false);
	if (pager->cache_from != 0 && pager->cache_from <= logged.seq)
		wh_pager_drop_cache(queue, pager);
	wh_wal_log_ack(&pager->log, logged.seq, 1,
		       wh_wal_totals_of(logged.body.size, logged.persistent));
	wh_pager_count_acked(queue, pager, &logged);
	return WH_BROWSE_DONE;
}

static enum wh_browse_outcome search_due_index(struct wh_browse *browse)
{
	struct wh_classic_queue *queue = browse->queue;
	bool is_copy = !queue->base.args->is_delay_queue;
	uint64_t seq = is_copy ? browse->msg.name.swap_seq : number_of(browse);
	struct wh_wal_message logged;

	if (queue->due_index == NULL ||
	    (is_copy ? browse->msg.name.place != WH_IN_RETRIES_SWAP : !is_logged(browse)))
		return WH_BROWSE_GONE;

	struct wh_due_range range = wh_due_index_seek(queue->due_index, seq);
	enum wh_browse_outcome outcome =
		range.first <= seq && seq < range.end
			? load_one(browse, wh_due_index_log(queue), seq, &logged)
			: WH_BROWSE_GONE;

	if (outcome != WH_BROWSE_DONE)
		return outcome;
	if (!wh_due_range_has(queue, &range, &logged) ||
	    (is_copy && wh_swap_describe(&logged).identity != browse->msg.name.identity))
		return WH_BROWSE_GONE;
	if (reads(browse))
		return read_logged(browse, &logged, is_copy);
	wh_due_index_discard(queue, browse->load, &logged);
	return WH_BROWSE_DONE;
}

static enum wh_browse_outcome search_swapped_parked(struct wh_browse *browse)
{
	struct wh_classic_queue *queue = browse->queue;
	const struct wh_message_name *name = &browse->msg.name;
	struct wh_parked *parked =
		name->place == WH_IN_PARKED_SWAP && queue->groups != NULL
			? wh_parked_owner_of(queue, name->swap_seq, &browse->looks)
			: NULL;
	struct wh_wal_message copy;
	enum wh_browse_outcome outcome =
		parked != NULL ? load_one(browse, &queue->groups->swap, name->swap_seq, &copy)
			       : WH_BROWSE_GONE;

	if (outcome != WH_BROWSE_DONE)
		return outcome;
	if (wh_swap_describe(&copy).identity != name->identity)
		return WH_BROWSE_GONE;
	if (reads(browse))
		return read_logged(browse, &copy, true);
	wh_parked_withdraw_swapped(queue, parked, copy.seq);
	return discard(queue, wh_swap_in(queue, &queue->groups->swap, browse->load, &copy), true);
}

/* An eviction gives unlogged messages sequence numbers, a swap gives any a new place, and the spool
 * gives a deferred dead letter a new identity. */
static bool may_have_moved(const struct wh_browse *browse)
{
	const struct wh_classic_queue *queue = browse->queue;
	bool has_swapped =
		(queue->due_index != NULL && queue->due_index->swap.live.all.count > 0) ||
		(queue->groups != NULL && queue->groups->swap.live.all.count > 0);

	if (browse->msg.name.place == WH_IN_DEFERRED && wh_classic_spooled(queue).count > 0)
		return true;
	return browse->msg.name.moves != wh_classic_moves(queue) &&
	       (has_swapped || (!is_logged(browse) && queue->paging != NULL &&
				queue->paging->pagers[priority_of(browse)].log.live.all.count > 0));
}

enum wh_browse_outcome wh_browse_one(struct wh_browse *browse)
{
	static enum wh_browse_outcome (*const searches[])(struct wh_browse * browse) = {
		search_undelivered,
		search_requeued,
		search_parked_as_listed,
		search_parked,
		search_delayed,
		search_forwarded,
		search_deliveries_as_listed,
		search_deliveries,
		search_deferred,
		search_paged_out,
		search_due_index,
		search_swapped_parked,
	};
	struct wh_classic_queue *queue =
		browse->msg.name.place == WH_IN_SPOOL ? browse->queue->spool : browse->queue;
	enum wh_browse_outcome outcome = WH_BROWSE_GONE;

	if (queue == NULL || priority_of(browse) >= queue->subqueue_count)
		return WH_BROWSE_GONE;
	if (queue->base.shard->halted)
		return WH_BROWSE_BUSY;
	browse->queue = queue;
	browse->peek.queue = &queue->base;
	for (size_t at = 0; at < WH_COUNT_OF(searches) && outcome == WH_BROWSE_GONE; at++) {
		browse->looks = WH_BROWSE_LOOKS_MAX;
		outcome = searches[at](browse);
		browse->is_partial |= browse->looks == 0;
	}
	if (outcome == WH_BROWSE_DONE && !reads(browse)) {
		wh_queue_mark_uncharged(&queue->base);
		wh_queue_make_runnable(&queue->base);
	}
	if (outcome == WH_BROWSE_GONE && (browse->is_partial || may_have_moved(browse)))
		return WH_BROWSE_OUTDATED;
	return outcome;
}
