/* Record builders: the records in a WAL buffer, while they can still grow. Only dataplane/wal uses
 * them. Owner of every struct: the shard's core. */
#pragma once

#include "dataplane/message/blob.h"
#include "dataplane/wal/block.h"
#include "dataplane/wal/buffer.h"

/* The first member of everything in the WAL buffer's lists. */
struct wh_wal_entry {
	struct wh_list link;
	enum {
		WH_WAL_ENTRY_RECORD,
		WH_WAL_ENTRY_BLOCK,
		WH_WAL_ENTRY_MSG,
		WH_WAL_ENTRY_WAITER
	} kind;
};

/* A record without its checksum. Content that is in a blob stays there until the block is made, so
 * that a large message for many queues is copied only as fast as the disk takes it. */
struct wh_record_builder {
	struct wh_wal_entry entry;
	struct wh_record_builder **open; /* its log's pointer to it, or NULL once it is closed */
	uint8_t *bytes;
	struct wh_splice *splices;
	uint32_t record_bytes; /* including the content in blobs */
	uint32_t used, capacity;
	uint32_t splice_count, splice_capacity;
	bool is_pending;
};

static inline struct wh_wal_entry *wh_wal_entry_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_wal_entry, link);
}

static inline struct wh_record_builder *wh_builder_of(struct wh_wal_entry *entry)
{
	return WH_CONTAINER_OF(entry, struct wh_record_builder, entry);
}

/* Stops the log from adding to the record, which may be NULL. */
static inline void wh_builder_close(struct wh_record_builder *builder)
{
	if (builder != NULL && builder->open != NULL) {
		*builder->open = NULL;
		builder->open = NULL;
	}
}

/* Appends an entry to the buffer; with `after_deferred`, behind the deferred acks too. */
void wh_wal_enqueue(struct wh_wal_buffer *wal, struct wh_wal_entry *entry, bool after_deferred);

/* Puts a record just before one that is still open for messages. */
void wh_wal_enqueue_before(struct wh_wal_buffer *wal, struct wh_record_builder *builder,
			   struct wh_record_builder *messages);

/* Starts a record of `bytes`, zeroed after the head, that replaces *open and is in no list yet. It
 * has room for only its first addition, since one subqueue among very many seldom makes two. */
struct wh_record_builder *wh_builder_create(struct wh_wal_buffer *wal,
					    struct wh_record_builder **open, struct wh_record head,
					    size_t bytes, size_t addition_bytes);

/* Returns false for a NULL builder. */
bool wh_builder_has_room(const struct wh_wal_buffer *wal, const struct wh_record_builder *builder,
			 size_t bytes);
void *wh_builder_extend(struct wh_wal_buffer *wal, struct wh_record_builder *builder, size_t bytes);

/* Appends a message's properties and body by reference, and takes a reference to their blob. */
void wh_builder_splice(struct wh_wal_buffer *wal, struct wh_record_builder *builder,
		       struct wh_blob *blob, const struct wh_wal_message *message);

/* Whether the record is one message that is too long to copy at once. */
bool wh_builder_is_huge(const struct wh_wal_buffer *wal, const struct wh_record_builder *builder);

/* How much of a block's capacity the record needs. */
size_t wh_builder_copied_bytes(const struct wh_wal_buffer *wal,
			       const struct wh_record_builder *builder);

/* Adds the record to the block, and frees the builder. For a huge record, returns a reference to
 * the blob that holds the rest of the block. */
struct wh_blob *wh_builder_finish(struct wh_wal_buffer *wal, struct wh_record_builder *builder,
				  struct wh_block *block);
