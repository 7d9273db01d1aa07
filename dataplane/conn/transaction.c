/* A transaction's publishes wait here, already routed, until the commit. Its acks wait in control's
 * ledger, which releases them once the fence shows that these are in their queues, and synced. */
#include "dataplane/conn/private.h"

#define USUAL_BYTES_MAX (256 * WH_MIB)

/* With the copies that the commit will make. */
static size_t cost_of(const struct wh_outgoing *pending)
{
	return sizeof(*pending) + wh_message_weight(pending->message) +
	       pending->target_count * pending->message->bytes;
}

/* A publisher cannot be blocked in a transaction, so it has to fit beside much else. */
static size_t bytes_max(const struct wh_conn_limits *limits)
{
	return WH_MIN(limits->memory_bytes / 4,
		      WH_MAX(2 * limits->body_bytes_max, USUAL_BYTES_MAX));
}

void wh_transaction_add(struct wh_channel *channel, struct wh_message *message)
{
	struct wh_conn *conn = channel->conn;
	struct wh_outgoing *pending = wh_outgoing_create(channel, message);

	wh_list_append(&channel->uncommitted, &pending->link);
	conn->uncommitted_bytes += cost_of(pending);
	if (conn->uncommitted_bytes > bytes_max(&conn->core->limits))
		wh_conn_fault(
			conn, channel->number,
			wh_error_of(WH_PRECONDITION_FAILED, WH_BASIC_PUBLISH,
				    "the transaction has outgrown %zu bytes; commit more often",
				    bytes_max(&conn->core->limits)));
}

void wh_transaction_end(struct wh_channel *channel, bool commit)
{
	struct wh_conn *conn = channel->conn;

	WH_LIST_FOR_EACH(link, &channel->uncommitted) {
		struct wh_outgoing *pending = WH_CONTAINER_OF(link, struct wh_outgoing, link);

		conn->uncommitted_bytes -= cost_of(pending);
		if (!commit)
			wh_outgoing_destroy(pending);
	}
	if (!commit)
		return;
	conn->committing = channel->id;
	conn->parked |= WH_PARKED_FOR_OUTBOX;
	wh_list_splice(&conn->outbox, &channel->uncommitted);
}
