/* One AMQP connection, from the client's side: the handshake, frames, heartbeats and its end. */
#pragma once

#include "dataplane/amqp/frame.h"
#include "dataplane/io/transport.h"
#include "tests/sim/channel.h"

#define CHANNELS_MAX 4
#define SPARE_CHANNEL 99 /* for garbage */

/* How the client means to end, if the storm lasts that long. */
enum fate {
	CLOSES,
	SENDS_FIN,
	SENDS_RST,
	FALLS_SILENT,
	SENDS_GARBAGE,
	FATES
};

enum client_state {
	CLIENT_OPENING,
	CLIENT_OPEN,
	CLIENT_CLOSING, /* it waits for close-ok, or to be thrown out */
	CLIENT_SILENT,
	CLIENT_GONE,
};

struct client {
	unsigned number;
	struct wh_transport *transport;
	enum client_state state;
	enum fate fate;
	bool condemned; /* the broker has a reason to close it */
	bool gives_up;  /* it closes at its next turn, in any stage */
	bool ended;     /* by the broker */
	uint32_t frame_max;
	uint16_t heartbeat_s;

	uint64_t actions_left;
	uint64_t pace_us, idle_us;
	uint64_t acts_us, heartbeat_us, reads_us; /* when it next does each */

	uint8_t *input;
	size_t input_bytes, input_capacity;

	struct peer *peer; /* if a scene drives it; it then has no `channels` */
	unsigned channel_count;
	struct channel channels[CHANNELS_MAX];
};

/* For the stack that the clients share. */
extern const struct wh_transport_handler client_handler;

/* The caller sets `stream` and adds channels. */
void client_init(struct client *client, struct peer *peer);

/* Reads, and acts if it is time to. Returns whether it did something new. */
bool client_turn(struct client *client);

void client_condemn(struct client *client);

void client_send_method(struct client *client, uint16_t channel, const struct wh_method *method);
void client_send_frame(struct client *client, enum wh_frame_type type, uint16_t channel,
		       struct wh_bytes payload);

/* garbage.c: sends something for which the broker must close the connection. */
void client_send_garbage(struct client *client);
