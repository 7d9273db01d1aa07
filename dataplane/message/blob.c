#include "dataplane/message/blob.h"

#define PREFETCHED_DROPS 8

struct wh_blob *wh_blob_try_create(struct wh_ipc *ipc, size_t bytes)
{
	struct wh_blob *blob = wh_heap_try_alloc(ipc->heap, sizeof(*blob) + bytes);

	return blob != NULL ? wh_blob_init(blob, ipc->self) : NULL;
}

struct wh_blob *wh_blob_create(struct wh_ipc *ipc, size_t bytes)
{
	return wh_blob_init(wh_heap_alloc(ipc->heap, sizeof(struct wh_blob) + bytes), ipc->self);
}

struct wh_blob *wh_blob_derive(struct wh_ipc *ipc, struct wh_blob *source,
			       struct wh_bytes properties, const uint8_t *body)
{
	struct wh_blob *blob = wh_blob_create(ipc, properties.size);

	while (source->original != NULL)
		source = source->original;
	/* The IPC message that drops the caller's own reference orders this increment before the
	 * load in wh_blob_release. */
	if (source->owner != ipc->self)
		atomic_fetch_add_explicit(&source->borrowed, 1, memory_order_relaxed);
	else
		wh_blob_hold(source);
	wh_copy(blob->data, properties);
	blob->body = body;
	blob->original = source;
	blob->original_owner = source->owner;
	return blob;
}

struct wh_blob *wh_blob_adopt(struct wh_ipc *ipc, struct wh_blob *blob)
{
	if (blob->owner == ipc->self)
		return blob;

	struct wh_blob *original = blob->original;

	/* A share of one of our own blobs has come back. */
	if (original != NULL && blob->original_owner == ipc->self && original->data == blob->data) {
		wh_blob_hold(original);
		wh_blob_drop(ipc, blob);
		return original;
	}

	struct wh_blob *share = wh_heap_alloc(ipc->heap, sizeof(*share));

	*share = (struct wh_blob){ blob->data,
				   blob->body,
				   blob,
				   .references = 1,
				   .owner = (uint8_t)ipc->self,
				   .original_owner = blob->owner };
	return share;
}

bool wh_blob_release(struct wh_blob *blob)
{
	if (--blob->references > 0)
		return false;
	/* Pairs with wh_blob_derive, by way of the IPC ring. A borrower already has a reference, so
	 * no new one can appear once both counts are 0. */
	if (atomic_load_explicit(&blob->borrowed, memory_order_relaxed) == 0)
		return true;
	blob->references = atomic_exchange_explicit(&blob->borrowed, 0, memory_order_relaxed);
	return false;
}

/* Consecutive drops for one data core share an IPC message. */
static void send_drop(struct wh_ipc *ipc, struct wh_blob *blob, unsigned owner)
{
	enum wh_msg_type type = owner == ipc->control ? WH_MSG_DROP_STORE_BLOB : WH_MSG_DROP_BLOB;
	uint8_t *end, *at = wh_ipc_spare(ipc, owner, &end);
	bool extends = wh_ipc_latest(ipc, owner, WH_MSG_DROP_BLOB) != NULL &&
		       (size_t)(end - at) >= sizeof(struct wh_msg_drop_blob);
	struct wh_msg_drop_blob *drop = extends ? wh_ipc_extend(ipc, owner, sizeof(*drop))
						: wh_ipc_open(ipc, owner, type, sizeof(*drop));

	drop->blob = blob;
}

void wh_blob_drop(struct wh_ipc *ipc, struct wh_blob *blob)
{
	unsigned owner = blob->owner;

	while (owner == ipc->self) {
		struct wh_blob *original = blob->original;

		if (!wh_blob_release(blob))
			return;
		owner = blob->original_owner;
		wh_heap_free(ipc->heap, blob);
		if (original == NULL)
			return;
		blob = original;
	}
	send_drop(ipc, blob, owner);
}

void wh_blob_on_drop(struct wh_ipc *ipc, const struct wh_msg_drop_blob *msg)
{
	size_t count = 1 + WH_MSG_TAIL(msg).size / sizeof(*msg);

	for (size_t at = 0; at < count; at++) {
		if (at + PREFETCHED_DROPS < count)
			__builtin_prefetch(msg[at + PREFETCHED_DROPS].blob, true);
		wh_blob_drop(ipc, msg[at].blob);
	}
}
