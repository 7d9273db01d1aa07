/* The bodies of IPC messages with which the operator looks at single messages and at routes. */
#pragma once

#include "dataplane/amqp/cursor.h"
#include "dataplane/ipc/ring.h"

enum wh_browse_state {
	WH_BROWSE_READY,
	WH_BROWSE_UNACKNOWLEDGED,
	WH_BROWSE_DELAYED,
	WH_BROWSE_DEAD, /* and not yet with the dead-letter exchange's queues */
};

enum wh_message_place {
	WH_IN_QUEUE,
	WH_IN_DEFERRED,
	WH_IN_SPOOL,
	WH_IN_RETRIES_SWAP,
	WH_IN_PARKED_SWAP,
	WH_MESSAGE_PLACES,
};

/* Names one message of a classic queue, and never another, for as long as the broker runs. */
struct wh_message_name {
	uint64_t identity;
	uint64_t place;    /* an enum wh_message_place: where it was when it got this name */
	uint64_t swap_seq; /* of its copy, if that is a swap subqueue */
	uint64_t moves;    /* how often the queue had moved messages to the disk by then */
};

/* Where a listing goes on: in which part of the queue, and from where in that part's order. */
struct wh_browse_cursor {
	uint64_t part, key, tiebreak;
};

enum wh_browse_outcome {
	WH_BROWSE_DONE,
	WH_BROWSE_ENDED,      /* the listing has no more */
	WH_BROWSE_GONE,       /* the message has left the queue */
	WH_BROWSE_OUTDATED,   /* it may still be in the queue, but no longer has that name */
	WH_BROWSE_HELD,       /* a consumer has it */
	WH_BROWSE_IN_TRANSIT, /* it is being forwarded or dead-lettered */
	WH_BROWSE_BUSY,       /* the disk or memory did not allow it in time */
};

/* One bounded step. A shard takes one at a time, and answers within a few seconds. The tail of the
 * COMPLETION is a struct wh_browse_answer, and then entries as for a PEEK, or content for MORE. */
struct wh_msg_browse {
	wh_id completion, queue;
	enum {
		WH_BROWSE_LIST,
		WH_BROWSE_READ, /* gives the message's entry, and keeps its content for a while */
		WH_BROWSE_MORE, /* gives the next piece of its properties and body, or none */
		WH_BROWSE_REMOVE,
		WH_BROWSE_COMMIT, /* is done once the removals are committed */
	} action;
	enum wh_browse_state state;
	uint32_t count, shown_bytes_max;
	struct wh_browse_cursor from; /* for one message, the cursor that its listing gave it */
	struct wh_message_name name;
};

struct wh_browse_answer {
	enum wh_browse_outcome outcome;
	struct wh_browse_cursor next;
	bool is_partial; /* a listing has left out messages that lie too deep in memory */
};

#define WH_HOP_DESTINATIONS_MAX 200
#define WH_HOP_BINDINGS_MAX 1000

/* Asks where one exchange would pass a message. The tail is the ids of some of its bindings, and
 * then the message's valid properties. */
struct wh_msg_hop {
	wh_id completion, exchange;
	uint32_t binding_count;
	struct wh_name key;
};

enum wh_hop_kind {
	WH_HOP_MATCHED, /* perhaps by no binding */
	WH_HOP_DELAYED,
	WH_HOP_ALTERNATE,
};

/* The tail of its COMPLETION. The ids of those of the bindings that match follow, and then for each
 * of the first destinations a byte that is 1 for an exchange, and its name as a short string. */
struct wh_hop_answer {
	uint64_t destination_count;
	uint32_t match_count;
	enum wh_hop_kind kind;
	struct wh_name alternate; /* the exchange's, even if that does not exist */
};
