/* Packs a WAL buffer's records into blocks, and sends the IPC messages that waited for them. */
#include "dataplane/wal/record_builder.h"

#define WRITING_BLOCKS_MAX 4
#define PENDING_BLOCKS_MAX 4 /* beyond this, publishers are paused */

/* Records that nobody waits for, such as acks, linger this long in the hope of sharing a sync. A
 * write of their own would hold up the next confirm, and takes at least 4 KiB. */
#define LINGER_US (50 * WH_MILLISECOND_US)
#define LOW_DISK_LINGER_US (500 * WH_MILLISECOND_US)

/* Owner of this struct and the next two: the shard's core. */
struct block_entry {
	struct wh_wal_entry entry;
	struct wh_block *block;
	struct wh_blob *blob; /* holds the rest of a huge record, or NULL */
};

struct msg_entry {
	struct wh_wal_entry entry;
	unsigned to;
	struct wh_msg msg;
	uint8_t body[];
};

/* Marks a channel as having unsynced publishes. It moves to the end of the buffer after each
 * persistent publish or barrier, so the channel's confirms wait for the sync and stay in order. */
struct waiter {
	struct wh_wal_entry entry;
	wh_id channel;
};

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	WH_CONTAINER_OF(timer, struct wh_wal_buffer, timer)->overdue = true;
}

void wh_wal_init(struct wh_wal_buffer *wal, struct wh_ipc *ipc, struct wh_wheel *wheel)
{
	*wal = (struct wh_wal_buffer){ .ipc = ipc, .wheel = wheel };
	wh_list_init(&wal->pending);
	wh_list_init(&wal->writing);
	wh_list_init(&wal->next_flush);
	wh_list_init(&wal->this_flush);
	wh_timer_init(&wal->timer, on_timer);
}

void wh_wal_enqueue(struct wh_wal_buffer *wal, struct wh_wal_entry *entry, bool after_deferred)
{
	struct wh_list *deferred =
		wh_list_empty(&wal->next_flush) ? &wal->this_flush : &wal->next_flush;

	if (after_deferred && !wh_list_empty(deferred)) {
		wh_list_append(deferred, &entry->link);
		return;
	}
	wh_list_append(&wal->pending, &entry->link);
	wal->pending_msgs += entry->kind == WH_WAL_ENTRY_MSG;
	if (entry->kind == WH_WAL_ENTRY_RECORD) {
		wh_builder_of(entry)->is_pending = true;
		wal->pending_record_bytes += wh_builder_of(entry)->record_bytes;
	}
}

void wh_wal_enqueue_before(struct wh_wal_buffer *wal, struct wh_record_builder *builder,
			   struct wh_record_builder *messages)
{
	wh_list_append(&messages->entry.link, &builder->entry.link);
	builder->is_pending = true;
	wal->pending_record_bytes += builder->record_bytes;
}

void wh_wal_send(struct wh_wal_buffer *wal, unsigned to, enum wh_msg_type type,
		 struct wh_bytes body, enum wh_wal_wait wait)
{
	if (wait == WH_WAL_NOW) {
		wh_ipc_send(wal->ipc, to, type, body, wh_text(""));
		return;
	}
	struct msg_entry *held = wh_heap_alloc(wal->ipc->heap, sizeof(*held) + body.size);

	*held = (struct msg_entry){ .entry.kind = WH_WAL_ENTRY_MSG,
				    .to = to,
				    .msg = { (uint32_t)body.size, type } };
	wh_copy(held->body, body);
	wh_wal_enqueue(wal, &held->entry, wait == WH_WAL_ALL_SYNCED);
}

void wh_wal_request_load(struct wh_wal_buffer *wal, struct wh_msg_load request,
			 enum wh_wal_wait wait)
{
	wh_wal_send(wal, wal->ipc->control, WH_MSG_LOAD, wh_bytes_of(&request, sizeof(request)),
		    wait);
}

static void move_to_end(struct wh_wal_buffer *wal, struct waiter *waiter)
{
	wh_list_remove(&waiter->entry.link);
	wh_list_append(&wal->pending, &waiter->entry.link);
}

void wh_wal_on_barrier(struct wh_wal_buffer *wal, const struct wh_msg_barrier *barrier)
{
	struct waiter *waiter = wh_idmap_get(&wal->sync_waiters, barrier->publisher);

	wh_wal_send(wal, wh_id_core(barrier->conn), WH_MSG_BARRIER_DONE,
		    wh_bytes_of(barrier, sizeof(*barrier)),
		    waiter != NULL ? WH_WAL_SYNCED : WH_WAL_NOW);
	if (waiter != NULL)
		move_to_end(wal, waiter);
}

static size_t pending_bytes_max(const struct wh_wal_buffer *wal)
{
	return PENDING_BLOCKS_MAX * wal->block_bytes;
}

bool wh_wal_is_backlogged(const struct wh_wal_buffer *wal)
{
	return WH_MAX(wal->pending_bytes, wal->next_flush_bytes) > 2 * pending_bytes_max(wal);
}

bool wh_wal_is_backlogged_by_acks(const struct wh_wal_buffer *wal)
{
	return wal->ack_bytes > 2 * pending_bytes_max(wal);
}

size_t wh_wal_unwritten_bytes(const struct wh_wal_buffer *wal)
{
	if (wal->record_bytes == 0)
		return wal->writing_bytes;

	/* Each block has a head and is padded to a page. Blocks that are made to free the memory of
	 * tiny records are not full, nor are the last ones before and after a flush. */
	size_t blocks = WH_MAX(wal->record_bytes, wal->pending_bytes) / wal->block_bytes + 1 +
			(wal->next_flush_shards != 0 || wal->flushes_awaited > 0) +
			(wal->urgent_bytes > 0);

	return wal->writing_bytes + wal->record_bytes +
	       blocks * (sizeof(struct wh_block_head) + WH_DISK_ALIGNMENT);
}

void wh_wal_note_publisher(struct wh_wal_buffer *wal, wh_id channel, bool persistent)
{
	struct wh_heap *heap = wal->ipc->heap;
	struct waiter *waiter = persistent ? wh_idmap_get(&wal->sync_waiters, channel) : NULL;

	if (persistent && waiter == NULL) {
		waiter = wh_heap_alloc(heap, sizeof(*waiter));
		*waiter = (struct waiter){ .entry.kind = WH_WAL_ENTRY_WAITER, .channel = channel };
		wh_list_init(&waiter->entry.link);
		wh_idmap_put(&wal->sync_waiters, heap, channel, waiter);
	}
	if (persistent)
		move_to_end(wal, waiter);
	if (wal->pending_bytes < pending_bytes_max(wal) ||
	    wh_idmap_get(&wal->throttled, channel) != NULL)
		return;
	wh_idmap_put(&wal->throttled, heap, channel, wal);
	WH_SEND(wal->ipc, wh_id_core(channel), WH_MSG_THROTTLE,
		(struct wh_msg_throttle){ channel, true });
}

/* Sends the IPC messages and removes the waiters that have no unsynced block before them. */
static void complete_synced(struct wh_wal_buffer *wal)
{
	struct wh_ipc *ipc = wal->ipc;

	while (!wh_list_empty(&wal->writing) &&
	       wh_wal_entry_of(wal->writing.next)->kind != WH_WAL_ENTRY_BLOCK) {
		struct wh_wal_entry *entry = wh_wal_entry_of(wh_list_pop(&wal->writing));

		if (entry->kind == WH_WAL_ENTRY_WAITER) {
			wh_idmap_remove(&wal->sync_waiters, ipc->heap,
					WH_CONTAINER_OF(entry, struct waiter, entry)->channel);
		} else {
			struct msg_entry *held = WH_CONTAINER_OF(entry, struct msg_entry, entry);

			wh_ipc_send(ipc, held->to, held->msg.type,
				    wh_bytes_of(held->body, held->msg.body_bytes), wh_text(""));
		}
		wh_heap_free(ipc->heap, entry);
	}
}

void wh_wal_on_synced(struct wh_wal_buffer *wal)
{
	struct block_entry *done = WH_LIST_POP(&wal->writing, struct block_entry, entry.link);

	wal->writing_bytes -= wh_block_footprint(done->block->head->bytes);
	if (done->blob != NULL)
		wh_blob_drop(wal->ipc, done->blob);
	wh_heap_free(wal->ipc->heap, done->block);
	wh_heap_free(wal->ipc->heap, done);
	complete_synced(wal);
}

/* Moves the entries before the first record from `pending` to `writing`. Returns that record. */
static struct wh_record_builder *advance(struct wh_wal_buffer *wal)
{
	while (!wh_list_empty(&wal->pending)) {
		struct wh_wal_entry *entry = wh_wal_entry_of(wal->pending.next);

		if (entry->kind == WH_WAL_ENTRY_RECORD)
			return wh_builder_of(entry);
		wal->pending_msgs -= entry->kind == WH_WAL_ENTRY_MSG;
		wh_list_append(&wal->writing, wh_list_pop(&wal->pending));
	}
	return NULL;
}

/* A huge record has a block to itself. */
static size_t next_block_bytes(struct wh_wal_buffer *wal)
{
	size_t bytes = 0;

	for (struct wh_list *link = wal->pending.next;
	     link != &wal->pending && bytes < wal->block_bytes; link = link->next) {
		if (wh_wal_entry_of(link)->kind != WH_WAL_ENTRY_RECORD)
			continue;

		const struct wh_record_builder *builder = wh_builder_of(wh_wal_entry_of(link));

		if (wh_builder_is_huge(wal, builder))
			return bytes > 0 ? bytes : wh_builder_copied_bytes(wal, builder);
		bytes += wh_builder_copied_bytes(wal, builder);
	}
	return bytes;
}

static void make_block(struct wh_wal_buffer *wal)
{
	struct wh_ipc *ipc = wal->ipc;
	struct wh_block *block = wh_block_create(ipc->heap, ipc->self, next_block_bytes(wal));
	struct block_entry *made = wh_heap_alloc(ipc->heap, sizeof(*made));
	struct wh_record_builder *builder = advance(wal);

	*made = (struct block_entry){ .entry.kind = WH_WAL_ENTRY_BLOCK, .block = block };
	wh_list_append(&wal->writing, &made->entry.link);
	do {
		wal->urgent_bytes -= WH_MIN(builder->record_bytes, wal->urgent_bytes);
		wh_list_pop(&wal->pending);
		made->blob = wh_builder_finish(wal, builder, block);
		builder = advance(wal);
	} while (builder != NULL && made->blob == NULL &&
		 builder->record_bytes <= wh_block_room(block));
	wal->writing_bytes += wh_block_footprint(block->head->bytes);
	WH_SEND(ipc, ipc->control, WH_MSG_BLOCK, (struct wh_msg_block){ block });
}

/* A tiny record's builder takes several times its size, and publishers wait for that memory. */
static bool block_is_due(const struct wh_wal_buffer *wal)
{
	return wal->pending_record_bytes > 0 &&
	       wal->writing_bytes < WRITING_BLOCKS_MAX * wal->block_bytes &&
	       (wal->urgent_bytes > 0 || wal->pending_record_bytes >= wal->block_bytes ||
		(wal->writing_bytes == 0 && wal->pending_bytes >= pending_bytes_max(wal) / 2));
}

static void start_flush(struct wh_wal_buffer *wal)
{
	WH_LIST_FOR_EACH(link, &wal->next_flush) {
		if (wh_wal_entry_of(link)->kind == WH_WAL_ENTRY_RECORD)
			wh_builder_close(wh_builder_of(wh_wal_entry_of(link)));
	}
	wh_list_splice(&wal->this_flush, &wal->next_flush);
	WH_FOR_EACH_BIT(shard, wal->next_flush_shards) {
		wh_ipc_open(wal->ipc, shard, WH_MSG_FLUSH, 0);
		wal->flushes_awaited++;
	}
	wal->next_flush_shards = wal->next_flush_bytes = 0;
}

void wh_wal_on_flushed(struct wh_wal_buffer *wal)
{
	if (--wal->flushes_awaited > 0)
		return;
	while (!wh_list_empty(&wal->this_flush))
		wh_wal_enqueue(wal, wh_wal_entry_of(wh_list_pop(&wal->this_flush)), false);
}

void wh_wal_finish_iteration(struct wh_wal_buffer *wal, uint64_t now_us)
{
	if (wal->next_flush_shards != 0 && wal->flushes_awaited == 0)
		start_flush(wal);
	if (wh_list_empty(&wal->pending))
		return;
	advance(wal);
	complete_synced(wal);
	if (wal->writing_bytes == 0 && (wal->pending_msgs > 0 || wal->overdue)) {
		wal->urgent_bytes = wal->pending_record_bytes;
		wal->overdue = false;
	}
	if (block_is_due(wal))
		make_block(wal);
	if (wal->throttled.count > 0 && wal->pending_bytes < pending_bytes_max(wal) / 2) {
		WH_IDMAP_FOR_EACH(slot, &wal->throttled)
			WH_SEND(wal->ipc, wh_id_core(slot->key), WH_MSG_THROTTLE,
				(struct wh_msg_throttle){ slot->key, false });
		wh_idmap_clear(&wal->throttled, wal->ipc->heap);
	}
	if (wal->pending_record_bytes == 0) {
		wal->overdue = false;
		wh_timer_stop(&wal->timer);
	} else if (!wh_timer_running(&wal->timer) && !wal->overdue) {
		wh_timer_set(
			wal->wheel, &wal->timer,
			now_us + (wal->disk_level != WH_DISK_OK ? LOW_DISK_LINGER_US : LINGER_US));
	}
}
