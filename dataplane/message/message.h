/* A message as it travels between cores and rests in a queue. IPC messages and queues both hold
 * messages back to back, so that a batch moves with one copy. The route, the properties and the
 * body are the publisher's wire bytes:
 *
 *     inline:   header | route | properties | body | padding
 *     in_blob:  header | blob pointer | route | padding        blob:  properties | body
 *
 * The route is the exchange and the routing key, as two short strings. In a queue, a message is
 * followed by its sequence number if it is in the WAL, and then by its deadline if it has one. */
#pragma once

#include "dataplane/amqp/properties.h"
#include "dataplane/message/blob.h"

#define WH_ROUTE_BYTES_MAX 512
#define WH_REQUEUES_MAX 7

/* Content of up to this size needs no reservation, and may be copied in one step. */
#define WH_SMALL_CONTENT_MAX (8 * WH_KIB)

/* Content lies inline up to the first size, and up to the second if it is for one queue. */
#define WH_INLINE_CONTENT_MIN 256
#define WH_INLINE_CONTENT_MAX 512

/* Owner: the core that owns the IPC message or the queue in which it lies. */
struct wh_message {
	uint32_t bytes; /* the offset of the next message */
	uint32_t body_bytes;
	uint32_t properties_bytes;
	uint16_t route_bytes;
	bool in_blob;
	bool redelivered : 1;
	bool has_deadline : 1;
	bool has_seq : 1;
	bool persistent : 1;   /* set only in a durable queue */
	bool is_tombstone : 1; /* it expired in place, and only `bytes` is valid */
	uint8_t requeues : 3;  /* saturates at WH_REQUEUES_MAX */
};

/* Whether content for this many queues is cheaper to copy than to share in a blob. */
static inline bool wh_content_is_inline(size_t bytes, size_t queues)
{
	return bytes <= (queues > 1 ? WH_INLINE_CONTENT_MIN : WH_INLINE_CONTENT_MAX);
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

/* The time after which the message has expired, or UINT64_MAX. */
static inline uint64_t wh_message_deadline(const struct wh_message *message)
{
	return message->has_deadline
		       ? wh_word_at((const uint8_t *)message + message->bytes - sizeof(uint64_t))
		       : UINT64_MAX;
}

/* The message must have `has_seq` set. */
static inline uint64_t wh_message_seq(const struct wh_message *message)
{
	return wh_word_at((const uint8_t *)message + message->bytes -
			  (1 + message->has_deadline) * sizeof(uint64_t));
}

static inline size_t wh_message_blob_bytes(const struct wh_message *message)
{
	return message->in_blob ? (size_t)message->properties_bytes + message->body_bytes : 0;
}

/* The size including content in a blob. A delivery takes this much of its consumer's credit. */
static inline size_t wh_message_total_bytes(const struct wh_message *message)
{
	return message->bytes + wh_message_blob_bytes(message);
}

/* Takes another reference to the message's blob, if it has one. This core must own the blob. */
static inline void wh_message_hold(const struct wh_message *message)
{
	if (message->in_blob)
		wh_blob_hold(wh_message_blob(message));
}

/* Gives up the message's reference to its blob, if it has one. */
static inline void wh_message_drop(struct wh_ipc *ipc, const struct wh_message *message)
{
	if (message->in_blob)
		wh_blob_drop(ipc, wh_message_blob(message));
}

/* Makes a message on the heap that is meant for `queues` queues, and stores where its body is to be
 * written. Returns NULL if the heap has no room. */
struct wh_message *wh_message_create(struct wh_ipc *ipc, struct wh_bytes route,
				     struct wh_bytes properties, size_t body_bytes, size_t queues,
				     uint8_t **body);

/* The same for a copy with another route and other properties. The copy shares a large body. */
struct wh_message *wh_message_derive(struct wh_ipc *ipc, const struct wh_message *message,
				     struct wh_bytes route, struct wh_bytes properties,
				     size_t queues);

/* Returns a copy in which one header or annotation is set to a number, or NULL as above. */
struct wh_message *wh_message_with_entry(struct wh_ipc *ipc, const struct wh_message *message,
					 enum wh_property table, const char *name, int64_t value);

void wh_message_destroy(struct wh_ipc *ipc, struct wh_message *message);
