/* Protocol violations. None can be mistaken for a command that would affect a message. */
#include "tests/sim/client.h"

#define NOISE_BYTES_MAX 64

static void send_bad_frame_end(struct client *client, enum wh_frame_type type, uint16_t channel)
{
	uint8_t frame[WH_FRAME_OVERHEAD] = { 0 };

	wh_frame_write_head(frame, type, channel, 0);
	wh_sendq_write(&client->transport->out, wh_bytes_of(frame, sizeof(frame)));
}

static void send_oversized_frame(struct client *client, uint16_t channel)
{
	uint8_t head[WH_FRAME_HEAD_BYTES];

	wh_frame_write_head(head, WH_FRAME_BODY, channel, client->frame_max + 1 + draw(1U << 30));
	wh_sendq_write(&client->transport->out, wh_bytes_of(head, sizeof(head)));
}

/* Starts a message on a channel of its own, and breaks it while the broker has memory reserved. */
static void send_broken_message(struct client *client, struct wh_bytes noise)
{
	uint64_t body_bytes = noise.size + PICK(1, 100000);
	struct wh_bytes properties = chance(80) ? wh_bytes_of("\0", 2) : wh_text("\xff\xff");

	client_send_method(client, SPARE_CHANNEL, &(struct wh_method){ WH_CHANNEL_OPEN });
	client_send_method(
		client, SPARE_CHANNEL,
		&(struct wh_method){ WH_BASIC_PUBLISH,
				     .routing_key = wh_text(oracle_work_queue(0)->name) });
	client_send_header(client, SPARE_CHANNEL, properties, body_bytes);
	client_send_frame(client, WH_FRAME_BODY, SPARE_CHANNEL, noise);
	if (chance(50))
		client_send_frame(client, PICK(WH_FRAME_METHOD, WH_FRAME_HEADER), SPARE_CHANNEL,
				  noise);
	else if (body_bytes == noise.size + 1)
		client_send_frame(client, WH_FRAME_BODY, SPARE_CHANNEL, noise);
	else
		send_bad_frame_end(client, WH_FRAME_BODY, SPARE_CHANNEL);
}

void client_send_garbage(struct client *client)
{
	uint8_t noise[NOISE_BYTES_MAX];
	struct wh_bytes payload = wh_bytes_of(noise, WH_METHOD_ID_BYTES + draw_magnitude(5));
	uint16_t channel = draw(client->channel_count + 1);
	/* A blocked consumer could not ack, and its messages would keep the memory alarm on. */
	bool may_publish = !run.plan.short_of_memory || client->channels[0].behaviour != &consumer;

	TRACE("client %u sends garbage", client->number);
	for (size_t at = 0; at < sizeof(noise); at++)
		noise[at] = draw_magnitude(8);
	switch (draw(may_publish ? 8 : 5)) {
	case 0:
		send_bad_frame_end(client, WH_FRAME_HEARTBEAT, 0);
		return;
	case 1:
		send_oversized_frame(client, channel);
		return;
	case 2:
		wh_put_be32(noise, PICK(WH_QUEUE_DECLARE, WH_BASIC_PUBLISH, WH_BASIC_CONSUME,
					WH_BASIC_ACK, WH_CONNECTION_START_OK, 0));
		client_send_frame(client, WH_FRAME_METHOD, SPARE_CHANNEL, payload);
		return;
	case 3:
		client_send_frame(client, PICK(WH_FRAME_HEADER, WH_FRAME_BODY), SPARE_CHANNEL,
				  payload);
		return;
	case 4:
		client_send_frame(client, PICK(0, WH_FRAME_HEARTBEAT, 200), 0, payload);
		return;
	default:
		send_broken_message(client, payload);
	}
}
