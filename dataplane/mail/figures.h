/* What a data core knows about one of its objects, or about all its traffic, for the operator.
 * Owner of each struct: whoever holds the copy. */
#pragma once

#include "dataplane/base/meter.h"
#include "dataplane/base/stream.h"

/* Each kind of object fills in what applies to it. */
struct wh_figures {
	struct wh_meter_reading flows;
	uint64_t ready, unacknowledged, ready_bytes, unacknowledged_bytes;
	struct wh_stream_figures stream;
	uint64_t received_bytes, sent_bytes;
};

/* What sessions count. `routed` is in copies, and `publishers` is a number of channels. */
#define WH_TRAFFIC(COUNTER)                   \
	COUNTER(publishers)                   \
	COUNTER(received)                     \
	COUNTER(received_confirm)             \
	COUNTER(received_bytes)               \
	COUNTER(routed)                       \
	COUNTER(confirmed)                    \
	COUNTER(unroutable_dropped)           \
	COUNTER(unroutable_returned)          \
	COUNTER(delivered_consume_manual_ack) \
	COUNTER(delivered_consume_auto_ack)   \
	COUNTER(delivered_get_manual_ack)     \
	COUNTER(delivered_get_auto_ack)       \
	COUNTER(get_empty)

/* The bounds of RabbitMQ's histogram of message sizes. */
static const uint32_t wh_size_bounds[] = { 100,     1000,     10000,    100000,
					   1000000, 10000000, 50000000, 100000000 };

struct wh_traffic {
#define COUNTER(name) uint64_t name;
	WH_TRAFFIC(COUNTER)
#undef COUNTER
	uint64_t sizes_over[WH_COUNT_OF(wh_size_bounds)];
};

struct wh_core_figures {
	struct wh_figures queues; /* all of them together, without the bytes */
	struct wh_traffic traffic;
};

static inline void wh_core_figures_add(struct wh_core_figures *sum,
				       const struct wh_core_figures *part)
{
	wh_meter_reading_add(&sum->queues.flows, &part->queues.flows);
	sum->queues.ready += part->queues.ready;
	sum->queues.unacknowledged += part->queues.unacknowledged;
#define COUNTER(name) sum->traffic.name += part->traffic.name;
	WH_TRAFFIC(COUNTER)
#undef COUNTER
	for (size_t at = 0; at < WH_COUNT_OF(wh_size_bounds); at++)
		sum->traffic.sizes_over[at] += part->traffic.sizes_over[at];
}

WH_HOT_INLINE void wh_traffic_count_size(struct wh_traffic *traffic, size_t body_bytes)
{
	for (size_t at = 0; at < WH_COUNT_OF(wh_size_bounds) && body_bytes > wh_size_bounds[at];
	     at++)
		traffic->sizes_over[at]++;
}
