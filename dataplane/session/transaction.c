/* A transaction's publishes wait here, already routed, until the commit. Its acks wait in control's
 * ledger, which releases them once the fence shows that these are in their queues, and synced. */
#include "dataplane/session/private.h"

#define USUAL_BYTES_MAX (256 * WH_MIB)

struct pending {
	struct wh_list link;
	struct wh_message *message;
	bool mandatory;
	size_t target_count;
	wh_id targets[];
};

/* With the copies that the commit will make. */
static size_t cost_of(const struct pending *pending)
{
	return sizeof(*pending) + wh_message_weight(pending->message) +
	       pending->target_count * pending->message->bytes;
}

/* A publisher cannot be blocked in a transaction, so it has to fit beside much else. */
static size_t bytes_max(const struct wh_session_limits *limits)
{
	return WH_MIN(limits->memory_bytes / 4,
		      WH_MAX(2 * limits->body_bytes_max, USUAL_BYTES_MAX));
}

void wh_transaction_add(struct wh_channel *channel, struct wh_message *message)
{
	struct wh_session *session = channel->session;
	const struct wh_publish *publish = channel->publish;
	size_t target_bytes = publish->target_count * sizeof(wh_id);
	struct pending *pending =
		wh_heap_alloc(session->core->heap, sizeof(*pending) + target_bytes);

	*pending = (struct pending){ .message = message,
				     .mandatory = publish->mandatory,
				     .target_count = publish->target_count };
	memcpy(pending->targets, publish->targets, target_bytes);
	wh_list_append(&channel->uncommitted, &pending->link);
	session->uncommitted_bytes += cost_of(pending);
	if (session->uncommitted_bytes > bytes_max(&session->core->limits))
		wh_session_fault(
			session, channel->number,
			wh_error_of(WH_PRECONDITION_FAILED, WH_BASIC_PUBLISH,
				    "the transaction has outgrown %zu bytes; commit more often",
				    bytes_max(&session->core->limits)));
}

void wh_transaction_end(struct wh_channel *channel, bool commit)
{
	struct wh_post *post = channel->session->core->post;

	if (commit)
		channel->session->committing = channel->id;
	while (!wh_list_empty(&channel->uncommitted)) {
		struct pending *pending = WH_LIST_POP(&channel->uncommitted, struct pending, link);

		channel->session->uncommitted_bytes -= cost_of(pending);
		if (commit)
			wh_publish_send(channel, pending->message, pending->targets,
					pending->target_count, pending->mandatory);
		else
			wh_message_destroy(post, pending->message);
		wh_heap_free(post->heap, pending);
	}
}
