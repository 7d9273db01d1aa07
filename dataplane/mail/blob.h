/* The content of a large message, which is written once and then read by any core.
 *
 * Only a blob's owner changes its count; others drop their references by mail. A core that needs to
 * hand out references to another core's blob makes a share: a blob of its own that holds one
 * reference to the original. So no count is atomic, and no increment can be overtaken. */
#pragma once

#include "dataplane/mail/post.h"

/* Owner: the core named in it. Others read `owner`, `data` and the bytes, which do not change. */
struct wh_blob {
	uint8_t *data;
	unsigned owner;
	size_t references;
	struct wh_blob *original; /* of a share */
};

/* Returns a blob with one reference and room for `bytes`, or NULL. */
struct wh_blob *wh_blob_try_create(struct wh_post *post, size_t bytes);

/* The same for content that the broker already holds, which cannot be refused. */
struct wh_blob *wh_blob_create(struct wh_post *post, size_t bytes);

/* Takes a reference to any blob and returns one to a blob that this core owns. */
struct wh_blob *wh_blob_adopt(struct wh_post *post, struct wh_blob *blob);

/* For the owner only. */
static inline void wh_blob_hold(struct wh_blob *blob)
{
	blob->references++;
}

void wh_blob_drop(struct wh_post *post, struct wh_blob *blob);
