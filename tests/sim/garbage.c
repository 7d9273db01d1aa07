/* Breaches of the protocol. None can be mistaken for a command that would touch a message. */
#include "tests/sim/client.h"

#define UNOPENED_CHANNEL 99
#define NOISE_BYTES_MAX 64

static void send_bad_frame_end(struct client *client)
{
	uint8_t frame[WH_FRAME_OVERHEAD] = { WH_FRAME_HEARTBEAT };

	wh_sendq_write(&client->stream->out, wh_bytes_of(frame, sizeof(frame)));
}

static void send_oversized_frame(struct client *client, uint16_t channel)
{
	uint8_t head[WH_FRAME_HEAD_BYTES];

	wh_frame_write_head(head, WH_FRAME_BODY, channel, client->frame_max + 1 + draw(1U << 30));
	wh_sendq_write(&client->stream->out, wh_bytes_of(head, sizeof(head)));
}

void client_send_garbage(struct client *client)
{
	uint8_t noise[NOISE_BYTES_MAX];
	struct wh_bytes payload = wh_bytes_of(noise, WH_METHOD_ID_BYTES + draw_magnitude(5));
	uint16_t channel = draw(client->channel_count + 1);

	TRACE("client %u sends garbage", client->number);
	for (size_t at = 0; at < sizeof(noise); at++)
		noise[at] = draw_magnitude(8);
	switch (draw(5)) {
	case 0:
		send_bad_frame_end(client);
		return;
	case 1:
		send_oversized_frame(client, channel);
		return;
	case 2:
		wh_store_be32(noise, PICK(WH_QUEUE_DECLARE, WH_BASIC_PUBLISH, WH_BASIC_CONSUME,
					  WH_BASIC_ACK, WH_CONNECTION_START_OK, 0));
		client_send_frame(client, WH_FRAME_METHOD, UNOPENED_CHANNEL, payload);
		return;
	case 3:
		client_send_frame(client, PICK(WH_FRAME_HEADER, WH_FRAME_BODY), UNOPENED_CHANNEL,
				  payload);
		return;
	default:
		client_send_frame(client, PICK(0, WH_FRAME_HEARTBEAT, 200), 0, payload);
	}
}
