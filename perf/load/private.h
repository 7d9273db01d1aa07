/* What the files of perf/load share. Owner of every struct: the load's core. */
#pragma once

#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/method.h"
#include "dataplane/lib/idmap.h"
#include "dataplane/lib/list.h"
#include "dataplane/lib/random.h"
#include "dataplane/lib/window.h"
#include "perf/load/load.h"

#define WH_LOAD_CHANNEL 1
#define WH_PROPERTY_SETS 4
#define WH_PROPERTIES_BYTES_MAX 128
#define WH_SHUFFLED_ACKS_MAX 1024

struct wh_stamp {
	uint32_t flow, sequence;
	uint64_t sent_ns;
};

_Static_assert(sizeof(struct wh_stamp) == WH_STAMP_BYTES, "the stamp is the smallest body");

/* The messages from one producer to one queue. */
struct wh_flow {
	uint64_t published;
	uint64_t consumed;
	struct wh_client *producer;
	struct wh_bytes publish_frame;
	uint32_t queue;
	uint32_t rank;                /* among its queue's flows */
	struct wh_window outstanding; /* by 64 at a time, if the queue has several consumers */
};

struct wh_producer {
	struct wh_flow *flows;
	uint32_t flow_count, next_flow;
	uint64_t published, confirmed, consumed;
	uint64_t first_ns;
	uint64_t timed_tag, timed_ns;    /* the publish whose confirm is being timed */
	struct wh_idmap confirmed_early; /* single acks that came ahead of their turn */
	struct wh_list due_link;
};

struct wh_receiver {
	uint64_t tag, body_bytes, body_left;
	uint64_t last_whole_tag, unacknowledged;
	struct wh_stamp stamp;
	uint64_t *next_sequence; /* by the flow's rank, if its queue has other consumers too */
	uint64_t *held_tags;     /* for shuffling */
	struct wh_list holding_link;
};

/* One connection with one channel, which either publishes or consumes. */
struct wh_client {
	struct wh_load *load;
	struct wh_transport *transport; /* NULL before and after */
	uint32_t index;                 /* among the load's producers, or its consumers */
	bool is_producer;
	uint32_t frame_max;
	uint64_t replies_awaited;

	uint8_t *partial; /* the start of a frame */
	size_t partial_bytes, partial_capacity;
	size_t skipping; /* the rest of a body frame */

	union {
		struct wh_producer producer;
		struct wh_receiver receiver;
	};
};

struct wh_load {
	const struct wh_workload *workload;
	struct wh_load_host host;
	enum wh_load_phase phase;
	unsigned index, count;
	uint32_t queues, producers, consumers, flow_count;
	struct wh_client *clients; /* consumers first */
	struct wh_flow *flows;
	uint32_t dialled, busy, connected; /* busy: awaiting a reply */

	struct wh_list due;     /* producers that may be able to publish */
	struct wh_list holding; /* consumers with acks that they have not sent */
	struct wh_random random;
	struct wh_bytes filler;
	struct wh_bytes properties[WH_PROPERTY_SETS];

	uint64_t published, confirmed, consumed;
	uint64_t arrival_ns;                /* of this turn's input; 0 until there is some */
	uint64_t same_stamp_ns, same_count; /* latencies that are yet to be put in the histogram */
	uint64_t next_due_ns, heard_ns;
	struct wh_load_tally tally;
	char failure[WH_FAILURE_BYTES];
};

/* Client `index` of `count` gets every count-th queue, or shares one if they are too few. */
#define WH_FOR_EACH_QUEUE(queue, load, index, count)                               \
	for (uint32_t(queue) = (index) % (load)->queues; (queue) < (load)->queues; \
	     (queue) += WH_MAX(count, 1))

/* With `vary`, from half to one and a half times the size asked for. The receiver can tell. */
static inline uint64_t wh_body_bytes(const struct wh_workload *workload, struct wh_stamp stamp)
{
	struct wh_random random = { (uint64_t)stamp.flow << 32 | stamp.sequence };

	if (!workload->vary)
		return workload->body_bytes;
	return WH_MAX(workload->body_bytes / 2, WH_STAMP_BYTES) +
	       wh_random_below(&random, workload->body_bytes + 1);
}

/* load.c */
void wh_load_fail(struct wh_load *load, const char *format, ...) WH_PRINTF(2, 3)
	__attribute__((cold));
struct wh_bytes wh_queue_name(const struct wh_load *load, uint32_t queue,
			      char name[WH_SHORTSTR_MAX + 1]);

/* The routing key for the queue of that name, or the key of its binding. */
struct wh_bytes wh_routing_key(const struct wh_workload *workload, struct wh_bytes queue,
			       bool for_binding, char key[WH_SHORTSTR_MAX + 1]);

/* client.c: the methods that set a connection up and take it down. */
void wh_client_dial(struct wh_client *client);
void wh_client_on_method(struct wh_client *client, struct wh_bytes payload);
void wh_client_subscribe(struct wh_client *client);
void wh_client_close(struct wh_client *client);

/* input.c */
void wh_client_receive(struct wh_client *client, struct wh_bytes bytes);

/* producer.c */
void wh_producers_init(struct wh_load *load);
void wh_producers_publish(struct wh_load *load, uint64_t now_ns);
void wh_producer_on_ack(struct wh_client *client, uint64_t tag, bool multiple);

static inline void wh_producer_wake(struct wh_client *client)
{
	wh_list_join(&client->load->due, &client->producer.due_link);
}

/* consumer.c */
void wh_consumers_init(struct wh_load *load);
void wh_consumer_on_message(struct wh_client *client);
void wh_consumers_finish_turn(struct wh_load *load, bool idle);
