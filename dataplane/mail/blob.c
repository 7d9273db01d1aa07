#include "dataplane/mail/blob.h"

#include "dataplane/mail/mail.h"

static struct wh_blob *init(struct wh_blob *blob, const struct wh_post *post)
{
	*blob = (struct wh_blob){ (uint8_t *)(blob + 1), post->self, .references = 1 };
	return blob;
}

struct wh_blob *wh_blob_try_create(struct wh_post *post, size_t bytes)
{
	struct wh_blob *blob = wh_heap_try_alloc(post->heap, sizeof(*blob) + bytes);

	return blob != NULL ? init(blob, post) : NULL;
}

struct wh_blob *wh_blob_create(struct wh_post *post, size_t bytes)
{
	return init(wh_heap_alloc(post->heap, sizeof(struct wh_blob) + bytes), post);
}

struct wh_blob *wh_blob_adopt(struct wh_post *post, struct wh_blob *blob)
{
	if (blob->owner == post->self)
		return blob;

	struct wh_blob *share = wh_heap_alloc(post->heap, sizeof(*share));

	*share = (struct wh_blob){ blob->data, post->self, .references = 1, .original = blob };
	return share;
}

void wh_blob_drop(struct wh_post *post, struct wh_blob *blob)
{
	if (blob->owner == post->self) {
		if (--blob->references > 0)
			return;

		struct wh_blob *original = blob->original;

		wh_heap_free(post->heap, blob);
		blob = original;
	}
	if (blob != NULL)
		WH_SEND(post, blob->owner, WH_MAIL_DROP_BLOB, (struct wh_mail_drop_blob){ blob });
}
