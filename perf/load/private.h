/* What the files of perf/load share. Owner of every struct: the load's core. */
#pragma once

#include "dataplane/amqp/client.h"
#include "dataplane/lib/idmap.h"
#include "dataplane/lib/list.h"
#include "dataplane/lib/random.h"
#include "dataplane/lib/window.h"
#include "perf/load/load.h"

#define WH_LOAD_CHANNEL 1
#define WH_PROPERTY_SETS 4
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
	struct wh_load_client *producer;
	struct wh_bytes publish_frame;
	uint32_t queue;
	uint32_t rank;                /* among its queue's flows */
	struct wh_window outstanding; /* a bitmap, if consumers share the queue */
	uint32_t *consumed_by_key;    /* if keys are ordered */
};

/* The offsets are those of the values that each publish fills in, or 0. */
struct wh_property_set {
	struct wh_bytes bytes;
	size_t key_at, id_at;
};

struct wh_producer {
	/* In a fanout, `flow_count` is 1. That flow is the one in the stamps, and those to the
	 * other queues follow it. */
	struct wh_flow *flows;
	uint32_t flow_count, last_flow;
	uint64_t published, confirmed, consumed;
	uint64_t first_ns;
	uint64_t timed_tag, timed_ns;    /* the publish whose confirm is being timed */
	struct wh_idmap confirmed_early; /* tags that were confirmed out of order */
	struct wh_list run_link;
};

struct wh_load_consumer {
	struct wh_amqp_decoder decoder;
	uint64_t tag, last_whole_tag, unacknowledged;
	struct wh_stamp stamp;
	uint64_t flow_offset;    /* from the flow in a stamp to that of this consumer's queue */
	uint64_t *next_sequence; /* by the flow's rank, if its queue has other consumers too */
	uint64_t *held_tags;     /* unacknowledged tags, if acks are shuffled */
	struct wh_list flush_link;
};

/* One connection with one channel, which either publishes or consumes. */
struct wh_load_client {
	struct wh_load *load;
	struct wh_transport *transport; /* NULL unless connected */
	uint32_t index;                 /* among the load's producers, or its consumers */
	bool is_producer;
	uint32_t frame_max;
	uint64_t replies_awaited;

	uint8_t *partial; /* the start of a frame that straddles packets */
	size_t partial_bytes, partial_capacity;
	size_t skip_bytes; /* the rest of a frame that has been handled */

	union {
		struct wh_producer producer;
		struct wh_load_consumer consumer;
	};
};

struct wh_load {
	const struct wh_workload *workload;
	struct wh_load_host host;
	enum wh_load_phase phase;
	unsigned index, count;
	uint32_t queues, producers, consumers, flow_count;
	uint32_t copies;     /* the queues that each publish goes to */
	uint32_t deliveries; /* that each publish leads to */
	bool tracks_outstanding;
	struct wh_load_client *clients; /* consumers first */
	struct wh_flow *flows;
	uint32_t started, awaiting, connected; /* counts of clients */

	struct wh_list runnable;  /* producers that may be able to publish */
	struct wh_list unflushed; /* consumers with unsent acks */
	struct wh_random random;
	const uint8_t *filler; /* zeroes for the rest of a body */
	struct wh_property_set properties[WH_PROPERTY_SETS];

	uint64_t published, confirmed, consumed;
	uint64_t arrival_ns;                /* of this iteration's input; 0 until there is some */
	uint64_t same_stamp_ns, same_count; /* equal latencies, not yet in the histogram */
	uint64_t next_due_ns, progress_ns;
	struct wh_load_totals totals;
	char failure[WH_FAILURE_BYTES];
};

/* Client `index` of `count` gets every count-th queue, or shares one if they are too few. */
#define WH_FOR_EACH_QUEUE(queue, load, index, count)                               \
	for (uint32_t(queue) = (index) % (load)->queues; (queue) < (load)->queues; \
	     (queue) += WH_MAX(count, 1))

/* With `vary`, 0.5 to 1.5 times the size asked for. It follows from the stamp, so it is checked. */
static inline uint64_t wh_body_bytes(const struct wh_workload *workload, struct wh_stamp stamp)
{
	struct wh_random random = { (uint64_t)stamp.flow << 32 | stamp.sequence };

	if (!workload->vary)
		return workload->body_bytes;
	return WH_MAX(workload->body_bytes / 2, WH_STAMP_BYTES) +
	       wh_random_below(&random, workload->body_bytes + 1);
}

static inline struct wh_writer wh_load_reserve(struct wh_load_client *client, size_t bytes)
{
	return wh_writer_of(wh_sendq_reserve(&client->transport->out, bytes), bytes);
}

/* load.c */
void wh_load_fail(struct wh_load *load, const char *format, ...) WH_PRINTF(2, 3)
	__attribute__((cold));
struct wh_bytes wh_load_queue_name(const struct wh_load *load, uint32_t queue,
				   char name[WH_SHORTSTR_MAX + 1]);

struct wh_bytes wh_load_exchange_name(const struct wh_load *load, char name[WH_SHORTSTR_MAX + 1]);

/* The routing key for publishing to the named queue, or with `for_binding` its binding key. */
struct wh_bytes wh_routing_key(const struct wh_workload *workload, struct wh_bytes queue,
			       bool for_binding, char key[WH_SHORTSTR_MAX + 1]);

/* client.c */
void wh_load_on_method(struct wh_load_client *client, struct wh_bytes payload);
void wh_load_subscribe(struct wh_load_client *client);
void wh_load_disconnect(struct wh_load_client *client);

/* properties.c */
struct wh_property_set wh_property_set_make(struct wh_load *load, unsigned set);

/* Puts a message's key and id into a copy of the set's bytes. */
void wh_property_set_fill(const struct wh_load *load, const struct wh_property_set *set,
			  uint8_t *copy, struct wh_stamp stamp);

/* producer.c */
void wh_producers_init(struct wh_load *load);
void wh_producers_publish(struct wh_load *load, uint64_t now_ns);
void wh_producer_on_ack(struct wh_load_client *client, uint64_t tag, bool multiple);

static inline void wh_producer_wake(struct wh_load_client *client)
{
	wh_list_join(&client->load->runnable, &client->producer.run_link);
}

/* consumer.c */
void wh_load_init_consumers(struct wh_load *load);
void wh_load_on_message(struct wh_load_client *client);
void wh_load_flush_consumers(struct wh_load *load, bool idle);
