/* How metadata is kept in the store. Each object is one definition, whose text is one of:
 *
 *     the vhost's name | the payload of the method that declares a queue, an exchange or a binding
 *     an empty name | an enum wh_meta_kind | a field table
 *
 * The name is a short string. Without a store, the id of every definition is 0. */
#pragma once

#include "control/meta/queue.h"

#define WH_META_SMALL_TABLE_BYTES 384

/* Stores a declaration or a binding, and returns its store id. Without a store, it warns once. */
uint64_t wh_meta_persist(struct wh_meta *meta, const struct wh_method *method);

/* Stores a small table without keeping it in memory, and returns its store id. */
uint64_t wh_meta_persist_table(struct wh_meta *meta, enum wh_meta_kind kind, struct wh_bytes table);

/* Removes a definition from the store. Does nothing for 0. */
void wh_meta_unpersist(struct wh_meta *meta, uint64_t store_id);

/* Merges `entries` into the record, and stores the result. A non-zero `store_id` means that the
 * entries are being restored from that definition, and then they replace the record. */
void wh_meta_record_put(struct wh_meta *meta, struct wh_meta_record *record, enum wh_meta_kind kind,
			struct wh_bytes entries, uint64_t store_id);
void wh_meta_record_delete(struct wh_meta *meta, struct wh_meta_record *record);

/* Whether the store, if there is one, has room for another definition. */
static inline bool wh_meta_can_persist(const struct wh_meta *meta)
{
	return meta->store == NULL || wh_store_accepts_definitions(meta->store);
}

/* Whether the object is stored, but its definition is not committed yet. */
static inline bool wh_meta_is_uncommitted(const struct wh_meta *meta, uint64_t store_id)
{
	return store_id != 0 && !wh_store_has_definition(meta->store, store_id);
}

/* Records, once, that the queue's messages may be delivered, so that recovery flags them as
 * redelivered. Returns true once that record is committed, or if the queue is not stored. */
bool wh_meta_persist_consumed(struct wh_meta_queue *queue);

/* restore.c: creates everything that the store defines, and sends each shard its subqueues. Returns
 * false if a definition is invalid. */
bool wh_meta_restore(struct wh_meta *meta);
