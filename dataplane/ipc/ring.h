/* IPC between the roles, which are numbered: the data cores from 0, then the control core, then the
 * management thread. Each ordered pair of roles, and each role with itself, has one FIFO: a
 * single-producer, single-consumer ring, and an overflow list on the sender's side. So sending
 * never fails and never waits. Sources of new work pause while its ring is congested, which bounds
 * the overflow. An IPC message is written in place, and becomes visible at the next flush. */
#pragma once

#include <stdatomic.h>

#include "dataplane/ipc/tenant.h"
#include "dataplane/lib/bytes.h"

#define WH_ROLES_MAX 64
#define WH_DATA_CORES_MAX (WH_ROLES_MAX - 2)
#define WH_DIRECT_CORE 0 /* the only data core that the management thread talks to */
#define WH_RING_BYTES (512 * WH_KIB)
#define WH_MSG_BYTES_MAX (160 * WH_KIB)
#define WH_MSG_ALIGNMENT 8

/* IPC messages name objects by id. Ids are never reused, so an IPC message about a deleted object
 * finds nothing and is dropped. The id of a connection, queue or consumer includes its core. */
typedef uint64_t wh_id;

static inline wh_id wh_id_make(uint64_t serial, unsigned core)
{
	return serial * WH_ROLES_MAX + core;
}

static inline unsigned wh_id_core(wh_id id)
{
	return id % WH_ROLES_MAX;
}

/* The header of an IPC message. The body follows: a struct from msg.h and, for some types, a tail
 * of bytes. Owner: the sender until the flush, then the receiver until its handler returns. */
struct wh_msg {
	uint32_t body_bytes;
	uint32_t type : 8;
	uint32_t tenant : 24;
};

/* Shared by one sender and one receiver, each of which writes only its own counter. */
struct wh_ring {
	_Alignas(2 * WH_CACHE_LINE) _Atomic uint64_t published;
	_Alignas(2 * WH_CACHE_LINE) _Atomic uint64_t consumed;
	_Alignas(2 * WH_CACHE_LINE) uint8_t bytes[WH_RING_BYTES];
};

/* Owner: the sender. */
struct wh_ipc_tx {
	uint8_t *at, *end;   /* the room being filled, in the ring or in the overflow */
	struct wh_msg *last; /* unflushed, so it may still be changed */
	uint8_t *start;
	struct wh_ring *ring;
	uint64_t written, known_consumed;
	struct wh_overflow *first_overflow, *last_overflow;
};

/* One role's IPC endpoint. Its sets of roles are bit masks. Owner: that role. */
struct wh_ipc {
	struct wh_heap *heap;
	struct wh_ring *rx; /* by sender */
	unsigned self, control, mgmt;
	unsigned sender; /* of the IPC message that is being handled */
	uint64_t senders;
	uint64_t same_thread; /* receivers that never run while we do */
	uint64_t unflushed;
	uint64_t congested; /* receivers that are a whole ring behind */
	uint64_t notified;  /* receivers with new input, which this role's thread must wake */
	struct wh_ipc_tx tx[WH_ROLES_MAX];
};

typedef void wh_msg_fn(void *context, const struct wh_msg *msg);

#define WH_PREFETCHED_MSGS 32 /* the most that a wh_msgs_fn is shown */

typedef void wh_msgs_fn(void *context, const struct wh_msg *const *msgs, size_t count);

/* How many zeroed rings the roles share. */
static inline size_t wh_ipc_ring_count(unsigned data_cores)
{
	return (size_t)(data_cores + 2) * (data_cores + 2);
}

void wh_ipc_init(struct wh_ipc *ipc, struct wh_heap *heap, struct wh_ring *rings,
		 unsigned data_cores, unsigned self);

static inline unsigned wh_ipc_data_cores(const struct wh_ipc *ipc)
{
	return ipc->control;
}

static inline size_t wh_msg_footprint(size_t body_bytes)
{
	return wh_align_up(sizeof(struct wh_msg) + body_bytes, WH_MSG_ALIGNMENT);
}

static inline const void *wh_msg_body(const struct wh_msg *msg)
{
	return msg + 1;
}

/* The bytes that follow the struct that `body` points at. */
#define WH_MSG_TAIL(body)       \
	wh_bytes_of((body) + 1, \
		    ((const struct wh_msg *)(const void *)(body)-1)->body_bytes - sizeof(*(body)))

void wh_ipc_make_room(struct wh_ipc *ipc, unsigned to, size_t bytes);

/* Appends an IPC message, and returns its body for the caller to fill in. */
WH_HOT_INLINE void *wh_ipc_open(struct wh_ipc *ipc, unsigned to, unsigned type, size_t body_bytes)
{
	struct wh_ipc_tx *tx = &ipc->tx[to];
	size_t bytes = wh_msg_footprint(body_bytes);
	/* GCC would assign its bit-fields one by one, and read the ring's old bytes to do so. */
	struct wh_msg header = { (uint32_t)body_bytes, type, wh_current_tenant(ipc->heap) };

	if ((size_t)(tx->end - tx->at) < bytes)
		wh_ipc_make_room(ipc, to, bytes);
	tx->last = (struct wh_msg *)(void *)tx->at;
	memcpy(tx->last, &header, sizeof(header));
	tx->at += bytes;
	return tx->last + 1;
}

static inline void wh_ipc_send(struct wh_ipc *ipc, unsigned to, unsigned type, struct wh_bytes body,
			       struct wh_bytes tail)
{
	wh_copy(wh_copy(wh_ipc_open(ipc, to, type, body.size + tail.size), body), tail);
}

/* The last argument is the body: a struct, or a compound literal of one. It is assigned, so that
 * its members go from registers to the ring. Copying its bytes would build it on the stack first,
 * and the wide loads from there would wait for the narrow stores. */
#define WH_SEND_WITH_TAIL(ipc, to, type, tail, ...)                                 \
	do {                                                                        \
		__auto_type sent_body = (__VA_ARGS__);                              \
		struct wh_bytes sent_tail = (tail);                                 \
		__typeof__(sent_body) *sent =                                       \
			wh_ipc_open(ipc, to, type, sizeof(*sent) + sent_tail.size); \
                                                                                    \
		*sent = sent_body;                                                  \
		wh_copy((uint8_t *)(sent + 1), sent_tail);                          \
	} while (0)
#define WH_SEND(ipc, to, type, ...) \
	WH_SEND_WITH_TAIL(ipc, to, type, wh_bytes_of(NULL, 0), __VA_ARGS__)

/* The body of the latest IPC message to `to`, if it has this type and is unflushed; else NULL. */
static inline void *wh_ipc_latest(struct wh_ipc *ipc, unsigned to, unsigned type)
{
	struct wh_msg *last = ipc->tx[to].last;

	return last != NULL && last->type == type ? last + 1 : NULL;
}

/* Where wh_ipc_extend would add bytes, and in `end` how far it could go. */
static inline uint8_t *wh_ipc_spare(const struct wh_ipc *ipc, unsigned to, uint8_t **end)
{
	*end = ipc->tx[to].end;
	return ipc->tx[to].at;
}

/* Lengthens the body that wh_ipc_latest returned, by a multiple of WH_MSG_ALIGNMENT. Returns the
 * new bytes, or NULL if they do not fit. */
static inline void *wh_ipc_extend(struct wh_ipc *ipc, unsigned to, size_t bytes)
{
	struct wh_ipc_tx *tx = &ipc->tx[to];
	uint8_t *added = tx->at;

	if ((size_t)(tx->end - added) < bytes)
		return NULL;
	tx->at += bytes;
	tx->last->body_bytes += (uint32_t)bytes;
	return added;
}

/* Makes all sent IPC messages visible. A receiver whose ring is full stays in `unflushed`. */
void wh_ipc_flush(struct wh_ipc *ipc);

/* Calls `handle` for each IPC message that has arrived, and returns their number. Unless `prefetch`
 * is NULL, it is shown each few of them just before they are handled. */
unsigned wh_ipc_drain_prefetching(struct wh_ipc *ipc, wh_msg_fn *handle, wh_msgs_fn *prefetch,
				  void *context);

static inline unsigned wh_ipc_drain(struct wh_ipc *ipc, wh_msg_fn *handle, void *context)
{
	return wh_ipc_drain_prefetching(ipc, handle, NULL, context);
}

bool wh_ipc_has_input(const struct wh_ipc *ipc);
