/* A message as it travels in mail and rests in a queue. Both hold messages back to back, so that a
 * batch moves with one copy. All three parts are the publisher's wire bytes:
 *
 *     small:  header | route | properties | body | padding
 *     large:  header | blob pointer | route | padding          blob:  properties | body
 *
 * The route is the exchange and the routing key, as two short strings. In a queue, a message is
 * followed by its number if it is in the log, and then by its deadline if it can expire. */
#pragma once

#include "dataplane/amqp/properties.h"
#include "dataplane/message/blob.h"

#define WH_ROUTE_BYTES_MAX 512
#define WH_SMALL_CONTENT_MAX (8 * WH_KIB)
#define WH_RETURNS_MAX 7
#define WH_TINY_CONTENT_MAX 256
#define WH_COPIES_BYTES_MAX (32 * WH_KIB)

/* Owner: that of the mail or the queue that it lies in. */
struct wh_message {
	uint32_t bytes; /* to the next message */
	uint32_t body_bytes;
	uint32_t properties_bytes;
	uint16_t route_bytes;
	bool in_blob;
	bool redelivered : 1;
	bool has_deadline : 1;
	bool has_number : 1;
	bool persistent : 1; /* and in a durable queue */
	bool is_void : 1;    /* in a queue: only `bytes` is left of it */
	uint8_t returns : 3; /* how often it was requeued, as far as that goes */
};

/* Whether content that goes to so many queues is cheaper to copy than to share in a blob. */
static inline bool wh_content_is_small(size_t bytes, size_t queues)
{
	return bytes <= WH_TINY_CONTENT_MAX ||
	       (bytes <= WH_SMALL_CONTENT_MAX && bytes * queues <= WH_COPIES_BYTES_MAX);
}

static inline struct wh_message wh_message_header(size_t route_bytes, size_t properties_bytes,
						  size_t body_bytes, bool in_blob)
{
	size_t content_bytes = properties_bytes + body_bytes;
	size_t bytes = sizeof(struct wh_message) + route_bytes +
		       (in_blob ? sizeof(struct wh_blob *) : content_bytes);

	return (struct wh_message){
		.bytes = (uint32_t)wh_align_up(bytes, WH_MSG_ALIGNMENT),
		.body_bytes = (uint32_t)body_bytes,
		.properties_bytes = (uint32_t)properties_bytes,
		.route_bytes = (uint16_t)route_bytes,
		.in_blob = in_blob,
	};
}

static inline const struct wh_message *wh_message_at(const uint8_t *bytes)
{
	return (const struct wh_message *)(const void *)bytes;
}

static inline const struct wh_message *wh_message_next(const struct wh_message *message)
{
	return wh_message_at((const uint8_t *)message + message->bytes);
}

/* These two are for a message that is `in_blob`. */
static inline struct wh_blob *wh_message_blob(const struct wh_message *message)
{
	return *(struct wh_blob *const *)(const void *)(message + 1);
}

static inline void wh_message_set_blob(struct wh_message *message, struct wh_blob *blob)
{
	*(struct wh_blob **)(void *)(message + 1) = blob;
}

static inline struct wh_bytes wh_message_route(const struct wh_message *message)
{
	size_t skipped = message->in_blob ? sizeof(struct wh_blob *) : 0;

	return wh_bytes_of((const uint8_t *)(message + 1) + skipped, message->route_bytes);
}

static inline struct wh_bytes wh_message_properties(const struct wh_message *message)
{
	return wh_bytes_of(message->in_blob ? wh_message_blob(message)->data
					    : (const uint8_t *)(message + 1) + message->route_bytes,
			   message->properties_bytes);
}

static inline struct wh_bytes wh_message_body(const struct wh_message *message)
{
	if (message->in_blob && wh_message_blob(message)->body != NULL)
		return wh_bytes_of(wh_message_blob(message)->body, message->body_bytes);
	return wh_bytes_of(wh_message_properties(message).data + message->properties_bytes,
			   message->body_bytes);
}

/* The time after which it has expired, or UINT64_MAX. */
static inline uint64_t wh_message_deadline(const struct wh_message *message)
{
	return message->has_deadline
		       ? wh_word_at((const uint8_t *)message + message->bytes - sizeof(uint64_t))
		       : UINT64_MAX;
}

/* For a message that `has_number`. */
static inline uint64_t wh_message_number(const struct wh_message *message)
{
	return wh_word_at((const uint8_t *)message + message->bytes -
			  (1 + message->has_deadline) * sizeof(uint64_t));
}

/* What delivering it takes from a consumer's credit. */
static inline size_t wh_message_weight(const struct wh_message *message)
{
	return (size_t)message->bytes +
	       (message->in_blob ? message->properties_bytes + message->body_bytes : 0);
}

/* Gives up the message's reference to its blob, if it has one. */
static inline void wh_message_drop(struct wh_ipc *ipc, const struct wh_message *message)
{
	if (message->in_blob)
		wh_blob_drop(ipc, wh_message_blob(message));
}

/* Makes a message on the heap for so many queues, and stores where its body is to be written.
 * NULL if there is no room. */
struct wh_message *wh_message_create(struct wh_ipc *ipc, struct wh_bytes route,
				     struct wh_bytes properties, size_t body_bytes, size_t queues,
				     uint8_t **body);

/* The same for a copy of a message with another route and other properties. It shares a large body.
 */
struct wh_message *wh_message_derive(struct wh_ipc *ipc, const struct wh_message *message,
				     struct wh_bytes route, struct wh_bytes properties,
				     size_t queues);

/* The memory that such a copy takes besides its header, route and properties: 0 if it shares the
 * body. */
size_t wh_derived_bytes(const struct wh_message *message);

/* A copy in which one header or annotation is set to a number. */
struct wh_message *wh_message_with_entry(struct wh_ipc *ipc, const struct wh_message *message,
					 enum wh_property table, const char *name, int64_t value);

void wh_message_destroy(struct wh_ipc *ipc, struct wh_message *message);
