/* Connections to the broker, on streams in memory. All that the broker says is checked. */
#pragma once

#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/method.h"
#include "dataplane/io/transport.h"

#define CLIENTS_MAX 4
#define CHANNELS_FOLLOWED 4

/* Owner: the target. */
struct client {
	struct wh_transport transport;
	const struct wh_transport_handler *handler; /* NULL unless the broker has the stream */
	bool finished, broken, stalled;
	size_t piece_bytes; /* into which its input is cut, or 0 */
	size_t frame_max;

	uint64_t messages; /* that it has been sent */
	uint64_t last_tags[CHANNELS_FOLLOWED];
	enum wh_frame_type expected;
	uint16_t content_channel;
	uint64_t body_bytes, body_bytes_seen;
};

extern struct client clients[CLIENTS_MAX];

/* Whether every message has come from client_publish, so that bodies can be checked. */
extern bool bodies_are_known;

/* Does nothing if it is connected. */
void client_dial(struct client *client);

/* Dials, shakes hands, and opens channel 1. */
void client_connect(struct client *client, uint32_t frame_max, uint16_t heartbeat_s);

/* Without room, sending lets the broker run first. */
bool client_has_room(const struct client *client);

void client_send(struct client *client, struct wh_bytes bytes);
void client_send_frame(struct client *client, uint8_t type, uint16_t channel,
		       struct wh_bytes payload);
void client_send_method(struct client *client, uint16_t channel, struct wh_method method);
void client_publish(struct client *client, uint16_t channel, struct wh_method method,
		    struct wh_bytes properties, size_t body_bytes);
void client_end(struct client *client, enum wh_transport_end how);

/* Each reads what it was sent, unless it is stalled. Returns whether there was anything. */
bool clients_turn(void);

void clients_reset(void);
void clients_forget(void);
