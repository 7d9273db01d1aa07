/* The content of a large message, which is written once and then read by any core.
 *
 * Only a blob's owner changes its count; others drop their references by mail. A core that needs to
 * hand out references to another core's blob makes a share: a blob of its own that holds one
 * reference to the original. So the count is not atomic, and no increment can be overtaken.
 *
 * A copy of a message with other properties is a blob that has only those, and a reference to the
 * blob with the body. That reference skips the blobs between, or a message that dies again and
 * again would keep all its former selves. It is the only one that a core takes on another's blob.
 */
#pragma once

#include "dataplane/ipc/ring.h"

/* Owner: the role named in it. Others read all but the counts, and none of that changes. */
struct wh_blob {
	uint8_t *data;
	const uint8_t *body;      /* NULL if it follows the properties, which start the data */
	struct wh_blob *original; /* that it holds a reference to, if any */
	size_t references;
	_Atomic uint32_t borrowed; /* references that other cores have taken, and the count lacks */
	unsigned owner;
};

static inline void wh_blob_init(struct wh_blob *blob, unsigned owner)
{
	*blob = (struct wh_blob){ (uint8_t *)(blob + 1), .references = 1, .owner = owner };
}

/* Returns a blob with one reference and room for `bytes`, or NULL. */
struct wh_blob *wh_blob_try_create(struct wh_ipc *ipc, size_t bytes);

/* The same for content that the broker already holds, which cannot be refused. */
struct wh_blob *wh_blob_create(struct wh_ipc *ipc, size_t bytes);

/* Returns a blob with a copy of the properties, and a body that stays where it is in `source`. The
 * caller has a reference to that, which may be any core's, and keeps it. */
struct wh_blob *wh_blob_derive(struct wh_ipc *ipc, struct wh_blob *source,
			       struct wh_bytes properties, const uint8_t *body);

/* Takes a reference to any blob and returns one to a blob that this core owns. */
struct wh_blob *wh_blob_adopt(struct wh_ipc *ipc, struct wh_blob *blob);

/* For the owner only. */
static inline void wh_blob_hold(struct wh_blob *blob)
{
	blob->references++;
}

/* For the owner only. Gives up a reference, and returns whether it was the last. */
bool wh_blob_release(struct wh_blob *blob);

/* Gives up a reference to any blob, and frees what nobody needs. */
void wh_blob_drop(struct wh_ipc *ipc, struct wh_blob *blob);
