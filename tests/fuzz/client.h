/* Clients of the broker, on in-memory transports. Everything that the broker sends is checked. */
#pragma once

#include "dataplane/amqp/client.h"
#include "dataplane/io/transport.h"

#define CLIENTS_MAX 4
#define CHANNELS_FOLLOWED 4

/* Owner: the target. */
struct client {
	struct wh_transport transport;
	const struct wh_transport_handler *handler; /* NULL unless the broker holds the transport */
	bool finished, broken, stalled;
	size_t piece_bytes; /* what it sends is split into pieces of this size, or 0 */
	size_t frame_max;

	uint64_t messages; /* deliveries received */
	uint64_t last_tags[CHANNELS_FOLLOWED];
	struct wh_amqp_decoder decoder;
};

extern struct client clients[CLIENTS_MAX];

/* Whether every message has come from client_publish, so that bodies can be checked. */
extern bool bodies_are_known;

/* Opens the transport, unless it is open. */
void client_open_transport(struct client *client);

/* Opens the transport, pipelines the handshake, and opens channel 1. */
void client_connect(struct client *client, uint32_t frame_max, uint16_t heartbeat_s);

/* Whether the broker takes input now. If it does not, sending runs the broker first. */
bool client_has_room(const struct client *client);

void client_send(struct client *client, struct wh_bytes bytes);
void client_send_frame(struct client *client, uint8_t type, uint16_t channel,
		       struct wh_bytes payload);
void client_send_method(struct client *client, uint16_t channel, struct wh_method method);
void client_publish(struct client *client, uint16_t channel, struct wh_method method,
		    struct wh_bytes properties, size_t body_bytes);
void client_end(struct client *client, enum wh_transport_end how);

/* Each client reads its input, unless it is stalled. Returns whether there was any. */
bool clients_poll(void);

void clients_reset(void);
void clients_forget(void);
