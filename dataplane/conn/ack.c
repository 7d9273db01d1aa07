/* Parses acks, nacks and rejects, and passes them to the control core's unacked map. */
#include "dataplane/conn/private.h"

void wh_conn_ack_one(struct wh_conn_channel *channel, uint32_t method, const uint8_t *fields)
{
	struct wh_ipc *ipc = channel->conn->table->ipc;
	uint64_t tag = wh_get_be64(fields);
	bool first_bit = (fields[8] & 1) != 0, second_bit = (fields[8] & 2) != 0;

	WH_SEND(ipc, ipc->control, WH_MSG_ACK,
		(struct wh_msg_ack){
			.channel = channel->id,
			.first_tag = tag,
			.last_tag = tag,
			.method = method,
			.multiple = method != WH_BASIC_REJECT && first_bit,
			.requeue = method == WH_BASIC_REJECT
					   ? first_bit
					   : method == WH_BASIC_NACK && second_bit,
		});
}

/* Not inlined, so that its loop has the registers to itself. */
__attribute__((noinline)) size_t wh_conn_ack_batch(const struct wh_conn_channel *channel,
						   struct wh_bytes input)
{
	enum {
		TAG_AT = WH_FRAME_HEAD_BYTES + WH_METHOD_ID_BYTES,
		BYTES = WH_ACK_BYTES + WH_FRAME_OVERHEAD
	};
	struct wh_ipc *ipc = channel->conn->table->ipc;
	struct wh_msg_ack *msg = wh_ipc_latest(ipc, ipc->control, WH_MSG_ACK);
	uint8_t start[TAG_AT];
	size_t used = 0;

	wh_put_be32(wh_frame_write_head(start, WH_FRAME_METHOD, channel->number, WH_ACK_BYTES),
		    WH_BASIC_ACK);
	if (msg != NULL &&
	    (msg->channel != channel->id || msg->method != WH_BASIC_ACK || msg->multiple))
		msg = NULL;
	for (; input.size - used >= BYTES &&
	       wh_bytes_equal(wh_bytes_of(input.data + used, TAG_AT), wh_bytes_of(start, TAG_AT)) &&
	       wh_get_be16(input.data + used + BYTES - 2) == WH_FRAME_END;
	     used += BYTES) {
		uint64_t tag = wh_get_be64(input.data + used + TAG_AT);

		if (msg == NULL || tag == 0 || tag - 1 != msg->last_tag) {
			msg = wh_ipc_open(ipc, ipc->control, WH_MSG_ACK, sizeof(*msg));
			*msg = (struct wh_msg_ack){ channel->id, tag, .method = WH_BASIC_ACK };
		}
		msg->last_tag = tag;
	}
	return used;
}
