/* The client side of one simulated connection: handshake, frames, heartbeats and ending. */
#pragma once

#include "dataplane/amqp/client.h"
#include "dataplane/io/transport.h"
#include "tests/sim/channel.h"

#define CHANNELS_MAX 4
#define SPARE_CHANNEL 99 /* for garbage */

/* How the client plans to end, if the stress stage lasts that long. */
enum ending {
	CLOSES,
	SENDS_FIN,
	SENDS_RST,
	FALLS_SILENT,
	SENDS_GARBAGE,
	ENDINGS
};

enum client_state {
	CLIENT_OPENING,
	CLIENT_OPEN,
	CLIENT_CLOSING, /* it waits for close-ok, or for the broker to close it */
	CLIENT_SILENT,
	CLIENT_GONE,
};

struct client {
	unsigned number;
	struct wh_transport *transport;
	enum client_state state;
	enum ending ending;
	bool expects_close; /* the broker has a reason to close it */
	bool wants_close;   /* it closes at its next poll, in any stage */
	bool ended;         /* by the broker */
	uint32_t frame_max;
	uint16_t heartbeat_s;

	uint64_t actions_left;
	uint64_t pace_us, idle_us;
	uint64_t acts_us, heartbeat_us, reads_us; /* when it next does each */

	uint8_t *input;
	size_t input_bytes, input_capacity;
	struct wh_amqp_decoder decoder;

	struct peer *peer; /* set if a script drives it; it then has no `channels` */
	unsigned channel_count;
	struct channel channels[CHANNELS_MAX];
};

/* The handler for the TCP stack that the clients share. */
extern const struct wh_transport_handler client_handler;

/* The caller then sets `transport` and adds channels. */
void client_init(struct client *client, struct peer *peer);

/* Reads its input, and acts if it is time to. Returns whether it acted. */
bool client_poll(struct client *client);

/* From now on the broker may close the connection without failing the run. */
void client_expect_close(struct client *client);

void client_send_method(struct client *client, uint16_t channel, const struct wh_method *method);
void client_send_frame(struct client *client, enum wh_frame_type type, uint16_t channel,
		       struct wh_bytes payload);
void client_send_content(struct client *client, uint16_t channel, struct wh_bytes properties,
			 struct wh_bytes body);

/* Sends only a content header, for a caller that frames the body itself. */
void client_send_header(struct client *client, uint16_t channel, struct wh_bytes properties,
			uint64_t body_bytes);

/* garbage.c: sends something for which the broker must close the connection. */
void client_send_garbage(struct client *client);
