/* A blob: the content of any but a short message, which is written once and then read by any core.
 *
 * Only a blob's owner changes its reference count; other cores drop their references by IPC
 * message. A core that needs to hand out references to another core's blob makes a share: a blob of
 * its own that holds one reference to the original. So the count is not atomic, and no decrement
 * can overtake an increment.
 *
 * A copy of a message with other properties is a blob that holds only those, and a reference to the
 * blob with the body. That reference skips the blobs between, or a message that is dead-lettered
 * again and again would keep every earlier copy alive. It is the only kind of reference that a core
 * takes on another core's blob. */
#pragma once

#include "dataplane/ipc/msg.h"

/* Owner: the core named in it. Other cores may read all but the counts; nothing else changes. */
struct wh_blob {
	uint8_t *data;
	const uint8_t *body;      /* NULL if the body follows the properties in `data` */
	struct wh_blob *original; /* the blob that this one holds a reference to, or NULL */
	size_t references;
	_Atomic uint32_t borrowed;     /* taken by other cores, and not yet in `references` */
	uint8_t owner, original_owner; /* the latter spares a look at another core's memory */
};

static inline struct wh_blob *wh_blob_init(struct wh_blob *blob, unsigned owner)
{
	*blob = (struct wh_blob){ (uint8_t *)(blob + 1), .references = 1, .owner = (uint8_t)owner };
	return blob;
}

/* Returns a blob with one reference and room for `bytes`, or NULL. */
struct wh_blob *wh_blob_try_create(struct wh_ipc *ipc, size_t bytes);

/* The same for content that the broker already holds, which cannot be refused. */
struct wh_blob *wh_blob_create(struct wh_ipc *ipc, size_t bytes);

/* Returns a blob with a copy of the properties, and a body that stays where it is in `source`. The
 * caller keeps its reference to `source`, which may be any core's. */
struct wh_blob *wh_blob_derive(struct wh_ipc *ipc, struct wh_blob *source,
			       struct wh_bytes properties, const uint8_t *body);

/* Takes a reference to any blob and returns one to a blob that this core owns. */
struct wh_blob *wh_blob_adopt(struct wh_ipc *ipc, struct wh_blob *blob);

/* Only the owner may call this. */
static inline void wh_blob_hold(struct wh_blob *blob)
{
	blob->references++;
}

/* Only the owner may call this. Gives up a reference, and returns whether it was the last. */
bool wh_blob_release(struct wh_blob *blob);

/* Gives up a reference to any core's blob. The blob is freed with its last reference. */
void wh_blob_drop(struct wh_ipc *ipc, struct wh_blob *blob);

/* Handles DROP_BLOB. */
void wh_blob_on_drop(struct wh_ipc *ipc, const struct wh_msg_drop_blob *msg);
