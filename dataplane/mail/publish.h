/* Sending messages to their queues' shards, for sessions and for shards that dead-letter. */
#pragma once

#include "dataplane/mail/mail.h"
#include "dataplane/mail/message.h"

/* Room for a small message in the mail to its queue. Neighbours share one mail, and a new
 * one is counted in `mails`. */
WH_HOT_INLINE uint8_t *wh_publish_room(struct wh_post *post, wh_id queue, struct wh_publisher from,
				       struct wh_message header, size_t *mails)
{
	size_t bytes = header.bytes;
	unsigned shard = wh_id_core(queue);
	struct wh_mail_publish *mail = wh_post_latest(post, shard, WH_MAIL_PUBLISH);
	bool continues = mail != NULL && mail->queue == queue &&
			 mail->from.channel == from.channel &&
			 (from.channel == 0 || mail->from.sequence + mail->count == from.sequence);
	uint8_t *room = continues ? wh_post_extend(post, shard, bytes) : NULL;

	if (room != NULL) {
		mail->count++;
		mail->body_bytes += header.body_bytes;
		return room;
	}
	++*mails;
	mail = wh_post_open(post, shard, WH_MAIL_PUBLISH, sizeof(*mail) + bytes);
	*mail = (struct wh_mail_publish){ queue, 1, header.body_bytes, from };
	return (uint8_t *)(mail + 1);
}

/* Pays for what has just been put into publish mails. Its shard releases the same. */
static inline void wh_publish_pay(struct wh_post *post, struct wh_credit *credit, size_t mails,
				  size_t message_bytes, size_t blob_bytes)
{
	wh_credit_spend(credit, wh_cost_of(mails, message_bytes, blob_bytes));
	wh_heap_book(post->heap, wh_account_of(wh_current_tenant(post->heap), WH_FOR_QUEUED),
		     (int64_t)(message_bytes + blob_bytes));
}

/* The most that one copy costs. */
static inline struct wh_cost wh_copy_cost(const struct wh_message *message)
{
	return wh_cost_of(1, message->bytes, wh_message_weight(message) - message->bytes);
}

/* Sends a copy of a message that this core created, and pays for it. */
void wh_publish_copy(struct wh_post *post, struct wh_credit *credit, wh_id queue,
		     struct wh_publisher from, const struct wh_message *message);
