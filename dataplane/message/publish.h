/* Sends messages to their queues' shards, for connections and for shards that dead-letter. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/message/run.h"

/* A PUBLISH takes no more messages once it refers to this much content in blobs. */
#define WH_PUBLISH_BLOB_BYTES_MAX (256 * WH_KIB)

/* Returns room for a message in a PUBLISH to its queue. Consecutive messages share one IPC message,
 * and each new IPC message is counted in `msgs`. */
WH_HOT_INLINE uint8_t *wh_publish_room(struct wh_ipc *ipc, wh_id queue, struct wh_publisher from,
				       struct wh_message header, size_t *msgs)
{
	size_t bytes = header.bytes;
	uint32_t blob_bytes = (uint32_t)wh_message_blob_bytes(&header);
	unsigned shard = wh_id_core(queue);
	struct wh_msg_publish *msg = wh_ipc_latest(ipc, shard, WH_MSG_PUBLISH);
	bool continues = msg != NULL && msg->queue == queue && msg->from.channel == from.channel &&
			 (from.channel == 0 || msg->from.sequence + msg->count == from.sequence) &&
			 msg->blob_bytes < WH_PUBLISH_BLOB_BYTES_MAX;
	uint8_t *room = continues ? wh_ipc_extend(ipc, shard, bytes) : NULL;

	if (room != NULL) {
		msg->count++;
		msg->body_bytes += header.body_bytes;
		msg->blob_bytes += blob_bytes;
		return room;
	}
	++*msgs;
	msg = wh_ipc_open(ipc, shard, WH_MSG_PUBLISH, sizeof(*msg) + bytes);
	/* GCC would clear a compound literal's bytes first, with a call of memset. */
	msg->queue = queue;
	msg->from = from;
	msg->count = 1;
	msg->body_bytes = header.body_bytes;
	msg->blob_bytes = blob_bytes;
	msg->has_expirations = false;
	return (uint8_t *)(msg + 1);
}

static inline struct wh_run wh_publish_run(const struct wh_msg_publish *msg)
{
	return (struct wh_run){ WH_MSG_TAIL(msg), msg->count, msg->body_bytes, msg->blob_bytes };
}

/* Spends credit for what was just put into PUBLISH messages. The shard releases the same. */
static inline void wh_publish_pay(struct wh_ipc *ipc, struct wh_credit *credit, size_t msgs,
				  size_t message_bytes, size_t blob_bytes)
{
	wh_credit_spend(credit, wh_cost_of(msgs, message_bytes, blob_bytes));
	wh_heap_adjust(ipc->heap, wh_account_of(wh_current_tenant(ipc->heap), WH_FOR_QUEUED),
		       (int64_t)(message_bytes + blob_bytes));
}

/* The most that one copy costs. */
static inline struct wh_cost wh_copy_cost(const struct wh_message *message)
{
	return wh_cost_of(1, message->bytes, wh_message_blob_bytes(message));
}

/* Sends a copy of a message that this core created, and pays for it. */
void wh_publish_copy(struct wh_ipc *ipc, struct wh_credit *credit, wh_id queue,
		     struct wh_publisher from, const struct wh_message *message);
