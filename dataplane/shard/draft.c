/* The records that a shard writes, while they can still grow. */
#include "dataplane/shard/draft.h"

#define CAPACITY_MIN ((size_t)256)

struct wh_splice {
	size_t offset; /* in the draft's own bytes */
	struct wh_blob *blob;
	size_t bytes;
};

static void count_bytes(struct wh_journal *journal, struct wh_draft *draft, size_t bytes)
{
	journal->drafted_bytes += wh_align_up(draft->record_bytes + bytes, WH_RECORD_ALIGNMENT) -
				  wh_align_up(draft->record_bytes, WH_RECORD_ALIGNMENT);
	draft->record_bytes += bytes;
	if (draft->is_pending)
		journal->pending_bytes += bytes;
}

static void *extend(struct wh_journal *journal, struct wh_draft *draft, size_t bytes)
{
	if (draft->capacity - draft->used < bytes) {
		draft->capacity =
			WH_MAX(WH_MAX(draft->used + bytes, 2 * draft->used), CAPACITY_MIN);
		draft->bytes = wh_heap_resize(journal->post->heap, draft->bytes, draft->used,
					      draft->capacity);
	}
	draft->used += bytes;
	count_bytes(journal, draft, bytes);
	return draft->bytes + draft->used - bytes;
}

/* The record's body starts out as zeroes. It is in no list yet. */
static struct wh_draft *create(struct wh_journal *journal, struct wh_draft **open,
			       struct wh_record head, size_t bytes)
{
	struct wh_draft *draft = wh_heap_alloc(journal->post->heap, sizeof(*draft));

	*draft = (struct wh_draft){ .entry.kind = WH_ENTRY_DRAFT, .open = open };
	*(struct wh_record *)memset(extend(journal, draft, bytes), 0, bytes) = head;
	if (open != NULL) {
		wh_draft_close(*open);
		*open = draft;
	}
	return draft;
}

static bool has_room(const struct wh_journal *journal, const struct wh_draft *draft, size_t bytes)
{
	return draft != NULL &&
	       draft->record_bytes + bytes <= WH_MIN(journal->block_bytes, WH_RECORD_BYTES_USUAL);
}

static void add_splice(struct wh_journal *journal, struct wh_draft *draft, struct wh_blob *blob,
		       size_t bytes)
{
	if (draft->splice_count == draft->splice_capacity) {
		draft->splice_capacity = 2 * draft->splice_capacity + 1;
		draft->splices = wh_heap_resize(journal->post->heap, draft->splices,
						draft->splice_count * sizeof(struct wh_splice),
						draft->splice_capacity * sizeof(struct wh_splice));
	}
	draft->splices[draft->splice_count++] = (struct wh_splice){ draft->used, blob, bytes };
	count_bytes(journal, draft, bytes);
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
		draft = create(
			journal, &drafts->messages,
			(struct wh_record){ .type = WH_RECORD_MESSAGES, .key = drafts->lane_key },
			sizeof(struct wh_messages_record));
		((struct wh_messages_record *)(void *)draft->bytes)->first = message->number;
		wh_journal_enter(journal, &draft->entry, false);
	}

	uint8_t *at = extend(journal, draft, bytes - blob_bytes);

	at = wh_stored_message_begin((void *)draft->bytes, at, message);
	if (blob != NULL)
		add_splice(journal, draft, blob, blob_bytes);
	else
		wh_copy(wh_copy(at, message->properties), message->body);
}

static struct wh_draft *create_drops(struct wh_journal *journal, struct wh_draft **open,
				     uint64_t lane_key)
{
	return create(journal, open, (struct wh_record){ .type = WH_RECORD_DROPS, .key = lane_key },
		      sizeof(struct wh_drops_record));
}

static struct wh_draft *drops_of(struct wh_journal *journal, struct wh_drafts *drafts)
{
	if (!has_room(journal, drafts->drops, sizeof(struct wh_number_run)))
		wh_journal_enter(journal,
				 &create_drops(journal, &drafts->drops, drafts->lane_key)->entry,
				 false);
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
	struct wh_draft *draft = create_drops(journal, NULL, drafts->lane_key);

	add_run(journal, draft, run, persistent);
	wh_journal_enter(journal, &draft->entry, true);
}

void wh_journal_drop_late(struct wh_journal *journal, struct wh_drafts *drafts, uint64_t number,
			  struct wh_tally persistent, uint64_t shards, size_t bytes)
{
	if (!has_room(journal, drafts->late_drops, sizeof(struct wh_number_run)))
		wh_list_append(
			&journal->next_round,
			&create_drops(journal, &drafts->late_drops, drafts->lane_key)->entry.link);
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
	struct wh_record head = { .type = WH_RECORD_DISCARD, .key = drafts->lane_key };

	wh_draft_close(drafts->messages);
	wh_draft_close(drafts->drops);
	wh_draft_close(drafts->late_drops);
	wh_journal_enter(journal, &create(journal, NULL, head, sizeof(head))->entry, true);
}

void wh_draft_finish(struct wh_draft *draft, struct wh_post *post, struct wh_block *block)
{
	uint8_t *at = wh_block_end(block);
	size_t copied = 0;

	for (size_t index = 0; index < draft->splice_count; index++) {
		const struct wh_splice *splice = &draft->splices[index];

		at = wh_copy(at, wh_bytes_of(draft->bytes + copied, splice->offset - copied));
		at = wh_copy(at, wh_bytes_of(splice->blob->data, splice->bytes));
		copied = splice->offset;
		wh_blob_drop(post, splice->blob);
	}
	wh_copy(at, wh_bytes_of(draft->bytes + copied, draft->used - copied));
	wh_block_add(block, draft->record_bytes);
	wh_draft_close(draft);
	wh_heap_free(post->heap, draft->splices);
	wh_heap_free(post->heap, draft->bytes);
	wh_heap_free(post->heap, draft);
}
