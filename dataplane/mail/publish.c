#include "dataplane/mail/publish.h"

#include "dataplane/amqp/properties.h"

void wh_publish_copy(struct wh_post *post, struct wh_credit *credit, wh_id queue,
		     struct wh_publisher from, const struct wh_message *message)
{
	struct wh_bytes bytes = wh_bytes_of(message, message->bytes);
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));
	size_t mails = 0;

	if (!message->in_blob && !wh_has_property(&properties, WH_PROPERTY_EXPIRATION)) {
		wh_copy(wh_publish_room(post, queue, from, *message, &mails), bytes);
		wh_publish_pay(post, credit, mails, bytes.size, 0);
		return;
	}
	if (message->in_blob)
		wh_blob_hold(wh_message_blob(message));
	WH_SEND_WITH_TAIL(post, wh_id_core(queue), WH_MAIL_PUBLISH_ONE, bytes,
			  (struct wh_mail_publish){ queue, 1, message->body_bytes, from });
	wh_publish_pay(post, credit, 1, bytes.size, wh_message_weight(message) - bytes.size);
}
