#include "dataplane/queue/draft.h"

#define WRITING_BLOCKS_MAX 4
#define PENDING_BLOCKS_MAX 4 /* beyond which publishers wait */

/* Records that nobody waits for, such as acks, stay this long in the hope of sharing a sync. A
 * write of their own would hold up the next confirm, and takes 4 KiB at least. */
#define LINGER_US (50 * WH_MILLISECOND_US)
#define LOW_DISK_LINGER_US (500 * WH_MILLISECOND_US)

struct block_entry {
	struct wh_journal_entry entry;
	struct wh_block *block;
	struct wh_blob *blob; /* that has the rest of the block, if any */
};

struct msg_entry {
	struct wh_journal_entry entry;
	unsigned to;
	struct wh_msg msg;
	uint8_t body[];
};

/* It stays behind the channel's latest persistent publish, and behind its latest mark. */
struct debt {
	struct wh_journal_entry entry;
	wh_id channel;
};

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	WH_CONTAINER_OF(timer, struct wh_journal, timer)->overdue = true;
}

void wh_journal_init(struct wh_journal *journal, struct wh_ipc *ipc, struct wh_wheel *wheel)
{
	*journal = (struct wh_journal){ .ipc = ipc, .wheel = wheel };
	wh_list_init(&journal->pending);
	wh_list_init(&journal->writing);
	wh_list_init(&journal->next_round);
	wh_list_init(&journal->this_round);
	wh_timer_init(&journal->timer, on_timer);
}

void wh_journal_enter(struct wh_journal *journal, struct wh_journal_entry *entry, bool late)
{
	if (late && !wh_list_empty(&journal->next_round)) {
		wh_list_append(&journal->next_round, &entry->link);
		return;
	}
	if (late && !wh_list_empty(&journal->this_round)) {
		wh_list_append(&journal->this_round, &entry->link);
		return;
	}
	wh_list_append(&journal->pending, &entry->link);
	journal->pending_msgs += entry->kind == WH_ENTRY_MSG;
	if (entry->kind == WH_ENTRY_DRAFT) {
		wh_draft_of(entry)->is_pending = true;
		journal->pending_record_bytes += wh_draft_of(entry)->record_bytes;
	}
}

void wh_journal_send(struct wh_journal *journal, unsigned to, enum wh_msg_type type,
		     struct wh_bytes body, bool late)
{
	struct msg_entry *held = wh_heap_alloc(journal->ipc->heap, sizeof(*held) + body.size);

	*held = (struct msg_entry){ .entry.kind = WH_ENTRY_MSG,
				    .to = to,
				    .msg = { (uint32_t)body.size, type } };
	wh_copy(held->body, body);
	wh_journal_enter(journal, &held->entry, late);
}

static void renew(struct wh_journal *journal, struct debt *debt)
{
	wh_list_remove(&debt->entry.link);
	wh_list_append(&journal->pending, &debt->entry.link);
}

void wh_journal_mark(struct wh_journal *journal, const struct wh_msg_barrier *mark)
{
	struct debt *debt = wh_idmap_get(&journal->debts, mark->publisher);

	if (debt == NULL) {
		WH_SEND(journal->ipc, wh_id_core(mark->conn), WH_MSG_BARRIER_DONE, *mark);
		return;
	}
	wh_journal_send(journal, wh_id_core(mark->conn), WH_MSG_BARRIER_DONE,
			wh_bytes_of(mark, sizeof(*mark)), false);
	renew(journal, debt);
}

static size_t pending_bytes_max(const struct wh_journal *journal)
{
	return PENDING_BLOCKS_MAX * journal->block_bytes;
}

bool wh_journal_is_backlogged(const struct wh_journal *journal)
{
	return WH_MAX(journal->pending_bytes, journal->next_round_bytes) >
	       2 * pending_bytes_max(journal);
}

bool wh_journal_is_backlogged_by_drops(const struct wh_journal *journal)
{
	return journal->drops_bytes > 2 * pending_bytes_max(journal);
}

size_t wh_journal_unwritten_bytes(const struct wh_journal *journal)
{
	if (journal->drafted_bytes == 0)
		return journal->writing_bytes;

	/* Each block has a head and is padded to a page. Blocks that are made for the memory of
	 * tiny drafts are not full, nor are the last before and after a round. */
	size_t blocks =
		WH_MAX(journal->drafted_bytes, journal->pending_bytes) / journal->block_bytes + 1 +
		wh_journal_has_late_drops(journal) + (journal->hurried_bytes > 0);

	return journal->writing_bytes + journal->drafted_bytes +
	       blocks * (sizeof(struct wh_block_head) + WH_DISK_ALIGNMENT);
}

void wh_journal_note_publisher(struct wh_journal *journal, wh_id channel, bool persistent)
{
	struct wh_heap *heap = journal->ipc->heap;
	struct debt *debt = persistent ? wh_idmap_get(&journal->debts, channel) : NULL;

	if (persistent && debt == NULL) {
		debt = wh_heap_alloc(heap, sizeof(*debt));
		*debt = (struct debt){ .entry.kind = WH_ENTRY_DEBT, .channel = channel };
		wh_list_init(&debt->entry.link);
		wh_idmap_put(&journal->debts, heap, channel, debt);
	}
	if (persistent)
		renew(journal, debt);
	if (journal->pending_bytes < pending_bytes_max(journal) ||
	    wh_idmap_get(&journal->throttled, channel) != NULL)
		return;
	wh_idmap_put(&journal->throttled, heap, channel, journal);
	WH_SEND(journal->ipc, wh_id_core(channel), WH_MSG_THROTTLE,
		(struct wh_msg_throttle){ channel, true });
}

static void release_throttled(struct wh_journal *journal)
{
	WH_IDMAP_FOR_EACH(slot, &journal->throttled)
		WH_SEND(journal->ipc, wh_id_core(slot->key), WH_MSG_THROTTLE,
			(struct wh_msg_throttle){ slot->key, false });
	wh_idmap_clear(&journal->throttled, journal->ipc->heap);
}

/* Acts on all that has no block before it. */
static void settle(struct wh_journal *journal)
{
	struct wh_ipc *ipc = journal->ipc;

	while (!wh_list_empty(&journal->writing) &&
	       wh_entry_of(journal->writing.next)->kind != WH_ENTRY_BLOCK) {
		struct wh_journal_entry *entry = wh_entry_of(wh_list_pop(&journal->writing));

		if (entry->kind == WH_ENTRY_DEBT) {
			wh_idmap_remove(&journal->debts, ipc->heap,
					WH_CONTAINER_OF(entry, struct debt, entry)->channel);
		} else {
			struct msg_entry *held = WH_CONTAINER_OF(entry, struct msg_entry, entry);

			wh_ipc_send(ipc, held->to, held->msg.type,
				    wh_bytes_of(held->body, held->msg.body_bytes), wh_text(""));
		}
		wh_heap_free(ipc->heap, entry);
	}
}

void wh_journal_on_synced(struct wh_journal *journal)
{
	struct block_entry *done = WH_LIST_POP(&journal->writing, struct block_entry, entry.link);

	journal->writing_bytes -= wh_block_footprint(done->block->head->bytes);
	if (done->blob != NULL)
		wh_blob_drop(journal->ipc, done->blob);
	wh_heap_free(journal->ipc->heap, done->block);
	wh_heap_free(journal->ipc->heap, done);
	settle(journal);
}

/* Moves the entries before the first draft from `pending` to `writing`, and returns that draft. */
static struct wh_draft *advance(struct wh_journal *journal)
{
	while (!wh_list_empty(&journal->pending)) {
		struct wh_journal_entry *entry = wh_entry_of(journal->pending.next);

		if (entry->kind == WH_ENTRY_DRAFT)
			return wh_draft_of(entry);
		journal->pending_msgs -= entry->kind == WH_ENTRY_MSG;
		wh_list_append(&journal->writing, wh_list_pop(&journal->pending));
	}
	return NULL;
}

/* A huge draft has a block to itself. */
static size_t next_block_bytes(struct wh_journal *journal)
{
	size_t bytes = 0;

	for (struct wh_list *link = journal->pending.next;
	     link != &journal->pending && bytes < journal->block_bytes; link = link->next) {
		if (wh_entry_of(link)->kind != WH_ENTRY_DRAFT)
			continue;

		const struct wh_draft *draft = wh_draft_of(wh_entry_of(link));

		if (wh_draft_is_huge(journal, draft))
			return bytes > 0 ? bytes : wh_draft_copied_bytes(journal, draft);
		bytes += wh_draft_copied_bytes(journal, draft);
	}
	return bytes;
}

static void make_block(struct wh_journal *journal)
{
	struct wh_ipc *ipc = journal->ipc;
	struct wh_block *block = wh_block_create(ipc->heap, ipc->self, next_block_bytes(journal));
	struct block_entry *made = wh_heap_alloc(ipc->heap, sizeof(*made));
	struct wh_draft *draft = advance(journal);

	*made = (struct block_entry){ .entry.kind = WH_ENTRY_BLOCK, .block = block };
	wh_list_append(&journal->writing, &made->entry.link);
	do {
		journal->hurried_bytes -= WH_MIN(draft->record_bytes, journal->hurried_bytes);
		wh_list_pop(&journal->pending);
		made->blob = wh_draft_finish(journal, draft, block);
		draft = advance(journal);
	} while (draft != NULL && made->blob == NULL &&
		 draft->record_bytes <= wh_block_room(block));
	journal->writing_bytes += wh_block_footprint(block->head->bytes);
	WH_SEND(ipc, ipc->control, WH_MSG_BLOCK, (struct wh_msg_block){ block });
}

/* Tiny drafts take several times their records, and publishers wait for that memory. */
static bool block_is_due(const struct wh_journal *journal)
{
	return journal->pending_record_bytes > 0 &&
	       journal->writing_bytes < WRITING_BLOCKS_MAX * journal->block_bytes &&
	       (journal->hurried_bytes > 0 ||
		journal->pending_record_bytes >= journal->block_bytes ||
		(journal->writing_bytes == 0 &&
		 journal->pending_bytes >= pending_bytes_max(journal) / 2));
}

static void start_round(struct wh_journal *journal)
{
	WH_LIST_FOR_EACH(link, &journal->next_round) {
		if (wh_entry_of(link)->kind == WH_ENTRY_DRAFT)
			wh_draft_close(wh_draft_of(wh_entry_of(link)));
	}
	wh_list_splice(&journal->this_round, &journal->next_round);
	WH_FOR_EACH_BIT(shard, journal->next_round_shards) {
		wh_ipc_open(journal->ipc, shard, WH_MSG_FLUSH, 0);
		journal->answers_awaited++;
	}
	journal->next_round_shards = journal->next_round_bytes = 0;
}

void wh_journal_on_flushed(struct wh_journal *journal)
{
	if (--journal->answers_awaited > 0)
		return;
	while (!wh_list_empty(&journal->this_round))
		wh_journal_enter(journal, wh_entry_of(wh_list_pop(&journal->this_round)), false);
}

void wh_journal_finish_turn(struct wh_journal *journal, uint64_t now_us)
{
	if (journal->next_round_shards != 0 && journal->answers_awaited == 0)
		start_round(journal);
	if (wh_list_empty(&journal->pending))
		return;
	advance(journal);
	settle(journal);
	if (journal->writing_bytes == 0 && (journal->pending_msgs > 0 || journal->overdue)) {
		journal->hurried_bytes = journal->pending_record_bytes;
		journal->overdue = false;
	}
	if (block_is_due(journal))
		make_block(journal);
	if (journal->throttled.count > 0 && journal->pending_bytes < pending_bytes_max(journal) / 2)
		release_throttled(journal);
	if (journal->pending_record_bytes == 0) {
		journal->overdue = false;
		wh_timer_stop(&journal->timer);
	} else if (!wh_timer_running(&journal->timer) && !journal->overdue) {
		wh_timer_set(journal->wheel, &journal->timer,
			     now_us + (journal->disk_level != WH_DISK_OK ? LOW_DISK_LINGER_US
									 : LINGER_US));
	}
}
