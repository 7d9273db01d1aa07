/* The records that a shard writes, while they can still grow. */
#include "dataplane/queue/draft.h"

/* What the heap adds to an allocation: its header, and the rounding. */
#define HEAP_OVERHEAD_BYTES 32

/* A longer body is written from its blob. */
#define COPIED_BLOCKS_MAX 4
#define COPIED_BYTES_MIN (4 * WH_DISK_ALIGNMENT)

struct wh_splice {
	struct wh_blob *blob;
	const uint8_t *body;
	uint32_t properties_bytes, body_bytes;
	uint32_t offset; /* in the draft's own bytes */
};

static const struct wh_record *head_of(const struct wh_draft *draft)
{
	return (const void *)draft->bytes;
}

static size_t own_memory(const struct wh_draft *draft)
{
	return sizeof(*draft) + draft->capacity +
	       draft->splice_capacity * sizeof(struct wh_splice) +
	       (size_t)(2 + (draft->splices != NULL)) * HEAP_OVERHEAD_BYTES;
}

static void count_memory(struct wh_journal *journal, const struct wh_draft *draft, size_t before,
			 size_t after)
{
	journal->pending_bytes += after - before;
	if (head_of(draft)->type != WH_RECORD_MESSAGES)
		journal->drops_bytes += after - before;
}

static void count_record_bytes(struct wh_journal *journal, struct wh_draft *draft, size_t bytes)
{
	draft->record_bytes += (uint32_t)bytes;
	journal->drafted_bytes += bytes;
	if (draft->is_pending)
		journal->pending_record_bytes += bytes;
}

static size_t record_bytes_max(const struct wh_journal *journal)
{
	return WH_MIN(journal->block_bytes, WH_RECORD_BYTES_USUAL);
}

static void grow(struct wh_journal *journal, struct wh_draft *draft, size_t capacity_min)
{
	size_t before = own_memory(draft);

	draft->capacity = (uint32_t)WH_MAX(
		capacity_min, WH_MIN(2 * (size_t)draft->capacity, record_bytes_max(journal)));
	draft->bytes =
		wh_heap_resize(journal->ipc->heap, draft->bytes, draft->used, draft->capacity);
	count_memory(journal, draft, before, own_memory(draft));
}

static void *extend(struct wh_journal *journal, struct wh_draft *draft, size_t bytes)
{
	if (draft->capacity - draft->used < bytes)
		grow(journal, draft, draft->used + bytes);
	draft->used += (uint32_t)bytes;
	count_record_bytes(journal, draft, bytes);
	return draft->bytes + draft->used - bytes;
}

/* The record's body starts out as zeroes. It has room for just its first addition, since a lane
 * among very many seldom makes a second. It is in no list yet. */
static struct wh_draft *create(struct wh_journal *journal, struct wh_draft **open,
			       struct wh_record head, size_t bytes, size_t addition_bytes)
{
	struct wh_heap *heap = journal->ipc->heap;
	struct wh_draft *draft = wh_heap_alloc(heap, sizeof(*draft));

	*draft = (struct wh_draft){ .entry.kind = WH_ENTRY_DRAFT,
				    .open = open,
				    .bytes = wh_heap_alloc(heap, bytes + addition_bytes),
				    .capacity = (uint32_t)(bytes + addition_bytes) };
	*(struct wh_record *)memset(extend(journal, draft, bytes), 0, bytes) = head;
	count_memory(journal, draft, 0, own_memory(draft));
	journal->drafted_bytes += WH_RECORD_ALIGNMENT;
	if (open != NULL) {
		wh_draft_close(*open);
		*open = draft;
	}
	return draft;
}

static bool has_room(const struct wh_journal *journal, const struct wh_draft *draft, size_t bytes)
{
	return draft != NULL && draft->record_bytes + bytes <= record_bytes_max(journal);
}

static void add_splice(struct wh_journal *journal, struct wh_draft *draft, struct wh_blob *blob,
		       const struct wh_stored_message *message)
{
	size_t before = own_memory(draft), bytes = message->properties.size + message->body.size;

	if (draft->splice_count == draft->splice_capacity) {
		draft->splice_capacity = 2 * draft->splice_capacity + 1;
		draft->splices = wh_heap_resize(journal->ipc->heap, draft->splices,
						draft->splice_count * sizeof(struct wh_splice),
						draft->splice_capacity * sizeof(struct wh_splice));
	}
	draft->splices[draft->splice_count++] =
		(struct wh_splice){ blob, message->body.data, (uint32_t)message->properties.size,
				    (uint32_t)message->body.size, draft->used };
	count_memory(journal, draft, before, own_memory(draft) + bytes);
	count_record_bytes(journal, draft, bytes);
}

_Static_assert(WH_RECORD_BYTES_USUAL / sizeof(struct wh_message_head) < WH_RECORD_SPAN_MAX,
	       "a record is full before it runs out of numbers");

void wh_journal_message(struct wh_journal *journal, struct wh_drafts *drafts,
			const struct wh_stored_message *message, struct wh_blob *blob)
{
	size_t bytes = wh_stored_message_bytes(message);
	size_t blob_bytes = blob != NULL ? message->properties.size + message->body.size : 0;
	struct wh_draft *draft = drafts->messages;

	if (!has_room(journal, draft, bytes)) {
		/* A message's drop must not come before it. */
		wh_draft_close(drafts->drops);
		draft = create(journal, &drafts->messages,
			       (struct wh_record){ .type = WH_RECORD_MESSAGES,
						   .key = drafts->subqueue_key },
			       sizeof(struct wh_messages_record), bytes - blob_bytes);
		((struct wh_messages_record *)(void *)draft->bytes)->first = message->number;
		wh_journal_enter(journal, &draft->entry, false);
	}

	uint8_t *at = extend(journal, draft, bytes - blob_bytes);

	at = wh_stored_message_begin((void *)draft->bytes, at, message);
	if (blob != NULL)
		add_splice(journal, draft, blob, message);
	else
		wh_copy(wh_copy(at, message->properties), message->body);
}

static struct wh_draft *create_drops(struct wh_journal *journal, struct wh_draft **open,
				     uint64_t subqueue_key)
{
	return create(journal, open,
		      (struct wh_record){ .type = WH_RECORD_DROPS, .key = subqueue_key },
		      sizeof(struct wh_drops_record), sizeof(struct wh_number_run));
}

static struct wh_draft *drops_of(struct wh_journal *journal, struct wh_drafts *drafts)
{
	if (!has_room(journal, drafts->drops, sizeof(struct wh_number_run)))
		wh_journal_enter(
			journal,
			&create_drops(journal, &drafts->drops, drafts->subqueue_key)->entry, false);
	return drafts->drops;
}

static void add_run(struct wh_journal *journal, struct wh_draft *draft, struct wh_number_run run,
		    struct wh_tally persistent)
{
	struct wh_drops_record *record = (void *)draft->bytes;
	size_t count = (draft->used - sizeof(*record)) / sizeof(run);

	wh_tally_add(&record->persistent, persistent);
	if (count > 0 && record->runs[count - 1].first + record->runs[count - 1].count == run.first)
		record->runs[count - 1].count += run.count;
	else
		*(struct wh_number_run *)extend(journal, draft, sizeof(run)) = run;
}

void wh_journal_drop(struct wh_journal *journal, struct wh_drafts *drafts, struct wh_number_run run,
		     struct wh_tally persistent)
{
	add_run(journal, drops_of(journal, drafts), run, persistent);
}

void wh_journal_drop_range(struct wh_journal *journal, struct wh_drafts *drafts,
			   struct wh_number_run run, struct wh_tally persistent)
{
	struct wh_draft *draft = create_drops(journal, NULL, drafts->subqueue_key);

	add_run(journal, draft, run, persistent);
	wh_journal_enter(journal, &draft->entry, true);
}

void wh_journal_drop_late(struct wh_journal *journal, struct wh_drafts *drafts, uint64_t number,
			  struct wh_tally persistent, uint64_t shards, size_t bytes)
{
	if (!has_room(journal, drafts->late_drops, sizeof(struct wh_number_run)))
		wh_list_append(&journal->next_round,
			       &create_drops(journal, &drafts->late_drops, drafts->subqueue_key)
					->entry.link);
	add_run(journal, drafts->late_drops, (struct wh_number_run){ number, 1 }, persistent);
	journal->next_round_shards |= shards;
	journal->next_round_bytes += bytes;
}

void wh_journal_delivered(struct wh_journal *journal, struct wh_drafts *drafts, uint64_t end)
{
	((struct wh_drops_record *)(void *)drops_of(journal, drafts)->bytes)->delivered_end = end;
}

void wh_journal_discard(struct wh_journal *journal, struct wh_drafts *drafts)
{
	struct wh_record head = { .type = WH_RECORD_DISCARD, .key = drafts->subqueue_key };

	wh_draft_close(drafts->messages);
	wh_draft_close(drafts->drops);
	wh_draft_close(drafts->late_drops);
	wh_journal_enter(journal, &create(journal, NULL, head, sizeof(head), 0)->entry, true);
}

bool wh_draft_is_huge(const struct wh_journal *journal, const struct wh_draft *draft)
{
	return draft->splice_count == 1 &&
	       draft->splices->body_bytes >
		       WH_MAX(COPIED_BLOCKS_MAX * journal->block_bytes, COPIED_BYTES_MIN);
}

size_t wh_draft_copied_bytes(const struct wh_journal *journal, const struct wh_draft *draft)
{
	return wh_draft_is_huge(journal, draft)
		       ? draft->record_bytes - draft->splices->body_bytes
		       : wh_align_up(draft->record_bytes, WH_RECORD_ALIGNMENT);
}

static void copy_whole(const struct wh_draft *draft, struct wh_ipc *ipc, struct wh_block *block)
{
	uint8_t *at = wh_block_end(block);
	size_t copied = 0;

	for (size_t index = 0; index < draft->splice_count; index++) {
		const struct wh_splice *splice = &draft->splices[index];

		at = wh_copy(at, wh_bytes_of(draft->bytes + copied, splice->offset - copied));
		at = wh_copy(at, wh_bytes_of(splice->blob->data, splice->properties_bytes));
		at = wh_copy(at, wh_bytes_of(splice->body, splice->body_bytes));
		copied = splice->offset;
		wh_blob_drop(ipc, splice->blob);
	}
	wh_copy(at, wh_bytes_of(draft->bytes + copied, draft->used - copied));
	wh_block_add(block, draft->record_bytes);
}

static struct wh_blob *copy_front(const struct wh_draft *draft, struct wh_block *block)
{
	const struct wh_splice *splice = draft->splices;
	struct wh_record *record = wh_block_end(block);
	uint8_t *at = wh_copy(wh_copy((uint8_t *)record, wh_bytes_of(draft->bytes, draft->used)),
			      wh_bytes_of(splice->blob->data, splice->properties_bytes));
	size_t room = (size_t)((uint8_t *)block->head + block->capacity - at);

	wh_copy(at, wh_bytes_of(splice->body, room));
	block->rest = wh_bytes_of(splice->body + room, splice->body_bytes - room);
	record->bytes = (uint32_t)wh_align_up(draft->record_bytes, WH_RECORD_ALIGNMENT);
	block->head->bytes += record->bytes;
	return splice->blob;
}

struct wh_blob *wh_draft_finish(struct wh_journal *journal, struct wh_draft *draft,
				struct wh_block *block)
{
	struct wh_heap *heap = journal->ipc->heap;
	struct wh_blob *lent = NULL;

	if (wh_draft_is_huge(journal, draft))
		lent = copy_front(draft, block);
	else
		copy_whole(draft, journal->ipc, block);
	count_memory(journal, draft, own_memory(draft) + draft->record_bytes - draft->used, 0);
	journal->pending_record_bytes -= draft->record_bytes;
	journal->drafted_bytes -= draft->record_bytes + WH_RECORD_ALIGNMENT;
	wh_draft_close(draft);
	wh_heap_free(heap, draft->splices);
	wh_heap_free(heap, draft->bytes);
	wh_heap_free(heap, draft);
	return lent;
}
