/* Sending messages to their queues' shards, for sessions and for shards that dead-letter. */
#pragma once

#include "dataplane/mail/mail.h"
#include "dataplane/mail/message.h"

/* Room for a small message in the mail to its queue. Neighbours share one mail. */
WH_HOT_INLINE uint8_t *wh_publish_room(struct wh_post *post, wh_id queue, struct wh_publisher from,
				       struct wh_message header)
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
	mail = wh_post_open(post, shard, WH_MAIL_PUBLISH, sizeof(*mail) + bytes);
	*mail = (struct wh_mail_publish){ queue, 1, header.body_bytes, from };
	return (uint8_t *)(mail + 1);
}

/* Sends a copy of a message that this core created. */
void wh_publish_copy(struct wh_post *post, wh_id queue, struct wh_publisher from,
		     const struct wh_message *message);
