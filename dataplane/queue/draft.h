/* What journal.c and draft.c share. Owner of every struct: the shard's core. */
#pragma once

#include "dataplane/queue/journal.h"
#include "dataplane/wal/block.h"

/* Starts everything that is in one of the journal's lists. */
struct wh_journal_entry {
	struct wh_list link;
	enum {
		WH_ENTRY_DRAFT,
		WH_ENTRY_BLOCK,
		WH_ENTRY_MSG,
		WH_ENTRY_DEBT
	} kind;
};

/* A record without its checksum. Content that is in a blob stays there until the block is made, so
 * that a large message for many queues is copied only as fast as the disk takes it. */
struct wh_draft {
	struct wh_journal_entry entry;
	struct wh_draft **open; /* its lane's pointer to it, or NULL */
	uint8_t *bytes;
	struct wh_splice *splices;
	uint32_t record_bytes; /* with the blobs' */
	uint32_t used, capacity;
	uint32_t splice_count, splice_capacity;
	bool is_pending;
};

static inline struct wh_journal_entry *wh_entry_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_journal_entry, link);
}

static inline struct wh_draft *wh_draft_of(struct wh_journal_entry *entry)
{
	return WH_CONTAINER_OF(entry, struct wh_draft, entry);
}

static inline void wh_draft_close(struct wh_draft *draft)
{
	if (draft != NULL && draft->open != NULL) {
		*draft->open = NULL;
		draft->open = NULL;
	}
}

/* If `late`, it follows the drops that wait for other shards. */
void wh_journal_enter(struct wh_journal *journal, struct wh_journal_entry *entry, bool late);

/* Whether it is one message that is too long to copy at once. */
bool wh_draft_is_huge(const struct wh_journal *journal, const struct wh_draft *draft);

/* What it needs of a block's capacity. */
size_t wh_draft_copied_bytes(const struct wh_journal *journal, const struct wh_draft *draft);

/* Adds it to the block, and frees it. For a huge one, returns a reference to the blob that has the
 * rest of the block. */
struct wh_blob *wh_draft_finish(struct wh_journal *journal, struct wh_draft *draft,
				struct wh_block *block);
