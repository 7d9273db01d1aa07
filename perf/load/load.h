/* The load generator of one core: some queues, with all their producers and consumers. Loads share
 * nothing. A load does no I/O: it is given a connect function and a clock, and is polled.
 *
 * Each body starts with a stamp: its producer and queue, a sequence number, and the send time. A
 * message that is lost, duplicated, reordered or of the wrong size fails the run. */
#pragma once

#include "dataplane/io/transport.h"
#include "perf/load/histogram.h"

#define WH_SECOND_NS UINT64_C(1000000000)
#define WH_STAMP_BYTES 16
#define WH_KEY_HEADER "key"
#define WH_FAILURE_BYTES 512

/* A run can be split into two halves, between which the messages wait in the broker. */
enum wh_half {
	WH_BOTH_HALVES,
	WH_PUBLISHING_HALF, /* measures confirm latency, sampling one message at a time */
	WH_CONSUMING_HALF,  /* expects what the other half of the same workload published */
};

/* Owner: the main thread, until the loads start. After that it is only read. */
struct wh_workload {
	const char *user, *password, *virtual_host;
	const char *queue_prefix; /* followed by the queue's number, unless there is only one */
	struct wh_bytes queue_arguments;
	bool keep_queues;
	const char *exchange_type; /* NULL for the default exchange */
	uint64_t idle_bindings;    /* bindings that match nothing, per load */
	uint64_t producers, consumers, queues;
	uint64_t body_bytes;
	uint64_t rate;           /* per producer and second; 0 for no limit */
	uint64_t confirm_window; /* 0 for no confirms */
	uint64_t in_flight;      /* the most published but not yet consumed, per producer */
	uint64_t backlog;        /* per producer: published first, and not counted as in flight */
	uint64_t messages;       /* per producer; 0 for no limit */
	uint64_t prefetch;
	uint64_t ack_every; /* above 1, acks are multiple */
	uint64_t keys;      /* for each producer and queue, in WH_KEY_HEADER; 0 for none */
	/* Unless this is 0, messages have ids, and one in so many publishes repeats the last. */
	uint64_t resend_every;
	uint64_t first_id;
	uint64_t timeout_s;
	enum wh_half half;
	bool auto_ack, shuffle_acks, durable, persistent;
	bool is_stream;   /* each of a queue's consumers gets all of its messages */
	bool orders_keys; /* only the messages with the same key come in order */
	bool fans_out; /* each message goes to all of its load's queues; no consumer has several */
	bool vary;     /* the queue, properties and size change from message to message */
};

/* Owner: the load's core. */
struct wh_load_host {
	struct wh_heap *heap;
	void *context;
	/* Like wh_net_connect or wh_sockets_connect. The transport must use wh_load_handler. */
	struct wh_transport *(*connect)(void *context, void *owner);
	uint64_t (*now_ns)(void);
};

enum wh_load_phase {
	WH_LOAD_CONNECTING,
	WH_LOAD_FILLING,
	WH_LOAD_SUBSCRIBING,
	WH_LOAD_READY, /* until wh_load_start */
	WH_LOAD_RUNNING,
	WH_LOAD_DRAINING,
	WH_LOAD_CLOSING,
	WH_LOAD_DONE,
	WH_LOAD_FAILED,
};

/* Owner: one thread. */
struct wh_load_totals {
	uint64_t published, published_bytes, confirmed, consumed, consumed_bytes;
	struct wh_histogram latency_ns;
};

/* Owner: one core. */
struct wh_load;

extern const struct wh_transport_handler wh_load_handler;

/* Makes load `index` of `count`, which gets every count-th queue. It lives as long as the heap. */
struct wh_load *wh_load_create(const struct wh_workload *workload, unsigned index, unsigned count,
			       const struct wh_load_host *host);

/* Call it between the transport's receive and transmit stages. */
enum wh_load_phase wh_load_poll(struct wh_load *load);

void wh_load_start(struct wh_load *load, uint64_t start_ns);

/* When the next rate-limited publish is due, or UINT64_MAX. */
uint64_t wh_load_next_due_ns(const struct wh_load *load);

/* Stops publishing. What was published must still be confirmed and consumed. */
void wh_load_finish(struct wh_load *load);

/* Adds the counts and latencies since the last call to `totals`. */
void wh_load_collect(struct wh_load *load, struct wh_load_totals *totals);

const char *wh_load_failure(const struct wh_load *load);

void wh_load_totals_merge(struct wh_load_totals *into, const struct wh_load_totals *from);
