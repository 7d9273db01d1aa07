#include "dataplane/message/publish.h"

void wh_publish_copy(struct wh_ipc *ipc, struct wh_credit *credit, wh_id queue,
		     struct wh_publisher from, const struct wh_message *message)
{
	struct wh_bytes bytes = wh_bytes_of(message, message->bytes);
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));
	size_t msgs = 0;

	wh_message_hold(message);
	wh_copy(wh_publish_room(ipc, queue, from, *message, &msgs), bytes);
	wh_publish_pay(ipc, credit, msgs, bytes.size, wh_message_blob_bytes(message));

	struct wh_msg_publish *msg = wh_ipc_latest(ipc, wh_id_core(queue), WH_MSG_PUBLISH);

	msg->has_expirations |= wh_has_property(&properties, WH_PROPERTY_EXPIRATION);
}
