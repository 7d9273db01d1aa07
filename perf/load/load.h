/* The load on one core: some queues, with all their producers and consumers. Loads share nothing.
 * It does no I/O: it is given a way to connect and a clock, and is polled.
 *
 * Each body starts with a stamp: which producer sent it to which queue, its number among those, and
 * when. A message that is lost, doubled, reordered or of the wrong size fails the run. */
#pragma once

#include "dataplane/io/transport.h"
#include "perf/load/histogram.h"

#define WH_SECOND_NS UINT64_C(1000000000)
#define WH_STAMP_BYTES 16
#define WH_FAILURE_BYTES 512

/* A run can be made in two halves, between which the messages wait in the broker. */
enum wh_half {
	WH_BOTH_HALVES,
	WH_PUBLISHING_HALF, /* latency is then to the confirm, of one message at a time */
	WH_CONSUMING_HALF,  /* expects what the other half of the same workload published */
};

/* Owner: the main thread, until the loads start. After that it is only read. */
struct wh_workload {
	const char *user, *password, *virtual_host;
	const char *queue_prefix; /* followed by the queue's number, unless there is only one */
	struct wh_bytes queue_arguments;
	bool keep_queues;
	const char *exchange_type; /* NULL for the default exchange; else one named as the prefix */
	uint64_t idle_bindings;    /* for each load, that match nothing */
	uint64_t producers, consumers, queues;
	uint64_t body_bytes;
	uint64_t rate;           /* of each producer, a second; 0 for as fast as it can */
	uint64_t confirm_window; /* 0 for no confirms */
	uint64_t in_flight;      /* published and not yet consumed, for each producer */
	uint64_t backlog;  /* for each producer: published first, and kept up on top of that */
	uint64_t messages; /* for each producer; 0 for no limit */
	uint64_t prefetch;
	uint64_t ack_every; /* above 1, acks are multiple */
	uint64_t patience_s;
	enum wh_half half;
	bool auto_ack, shuffle_acks, durable, persistent;
	bool vary; /* the queue, the properties and the size, from message to message */
};

/* Owner: the load's core. */
struct wh_load_host {
	struct wh_heap *heap;
	void *context;
	/* As wh_net_connect and wh_sockets_connect, for a transport that has wh_load_handler. */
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
struct wh_load_tally {
	uint64_t published, published_bytes, confirmed, consumed, consumed_bytes;
	struct wh_histogram latency_ns;
};

/* Owner: one core. */
struct wh_load;

extern const struct wh_transport_handler wh_load_handler;

/* Makes load `index` of `count`, which gets every count-th queue. It lasts as long as the heap. */
struct wh_load *wh_load_create(const struct wh_workload *workload, unsigned index, unsigned count,
			       const struct wh_load_host *host);

/* Call it between the transport's receive and transmit stages. */
enum wh_load_phase wh_load_poll(struct wh_load *load);

void wh_load_start(struct wh_load *load, uint64_t start_ns);

/* When the rate next calls for a publish, or UINT64_MAX. */
uint64_t wh_load_next_due_ns(const struct wh_load *load);

/* Stops publishing. What was published must still be confirmed and consumed. */
void wh_load_finish(struct wh_load *load);

/* What has happened since the last call, added to `tally`. */
void wh_load_collect(struct wh_load *load, struct wh_load_tally *tally);

const char *wh_load_failure(const struct wh_load *load);

void wh_load_tally_merge(struct wh_load_tally *into, const struct wh_load_tally *from);
