/* Decodes and encodes any method, driven by methods.def. For speed, dataplane/conn reads and writes
 * the few per-message methods directly. */
#pragma once

#include "dataplane/amqp/cursor.h"

/* Room for any method frame that has no table and no long string. */
#define WH_PLAIN_METHOD_FRAME_MAX 1024

/* The first four bytes of a method frame's payload. */
enum wh_method_id {
	WH_NO_METHOD = 0,
#define METHOD(constant, name, class_id, method_id, ...) \
	WH_##constant = (class_id) << 16 | (method_id),
#include "dataplane/amqp/methods.def"
#undef METHOD
};

/* The fields of all methods, each of which uses a few. Strings and tables are borrowed. */
struct wh_method {
	enum wh_method_id id;

	struct wh_bytes queue, exchange, destination, routing_key, type, consumer_tag, arguments;
	struct wh_bytes properties, mechanism, secret, locale, virtual_host, reply_text, reserved;

	uint64_t delivery_tag;
	uint32_t message_count, consumer_count, prefetch_size, frame_max, failed_method;
	uint16_t prefetch_count, channel_max, heartbeat, reply_code, reserved_1;
	uint8_t version_major, version_minor, access;

	bool passive, durable, exclusive, auto_delete, internal, if_unused, if_empty, no_wait;
	bool no_local, no_ack, mandatory, immediate, redelivered, multiple, requeue;
	bool global, active, insist;
};

/* Returns NULL for an unknown id. */
const char *wh_method_name(uint32_t id);

/* Decodes a method frame's payload. Returns NULL or an error text, and sets `id` in both cases. */
const char *wh_method_decode(struct wh_bytes payload, struct wh_method *method);

/* Writes a whole frame. */
void wh_method_encode(struct wh_writer *writer, uint16_t channel, const struct wh_method *method);
