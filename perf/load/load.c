/* Creates a load and moves it through the phases of a run. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "perf/load/private.h"

#define HANDSHAKES_AT_ONCE 64

/* Batched acks are sent early when no input has arrived for this long. */
#define ACK_DELAY_NS (WH_SECOND_NS / 10)

void wh_load_fail(struct wh_load *load, const char *format, ...)
{
	va_list arguments;

	if (load->phase == WH_LOAD_FAILED)
		return;
	load->phase = WH_LOAD_FAILED;
	va_start(arguments, format);
	vsnprintf(load->failure, sizeof(load->failure), format, arguments);
	va_end(arguments);
}

const char *wh_load_failure(const struct wh_load *load)
{
	return load->failure;
}

struct wh_bytes wh_load_queue_name(const struct wh_load *load, uint32_t queue,
				   char name[WH_SHORTSTR_MAX + 1])
{
	snprintf(name, WH_SHORTSTR_MAX + 1, load->workload->queues > 1 ? "%s-%u" : "%s",
		 load->workload->queue_prefix, queue * load->count + load->index + 1);
	return wh_text(name);
}

/* Loads share nothing, so each has a fanout exchange of its own, named as its first queue. */
struct wh_bytes wh_load_exchange_name(const struct wh_load *load, char name[WH_SHORTSTR_MAX + 1])
{
	if (load->workload->fans_out)
		return wh_load_queue_name(load, 0, name);
	return wh_text(load->workload->exchange_type != NULL ? load->workload->queue_prefix : "");
}

struct wh_bytes wh_routing_key(const struct wh_workload *workload, struct wh_bytes queue,
			       bool for_binding, char key[WH_SHORTSTR_MAX + 1])
{
	if (workload->exchange_type == NULL || strcmp(workload->exchange_type, "topic") != 0)
		return queue;
	snprintf(key, WH_SHORTSTR_MAX + 1, "to.%.*s.%s", WH_BYTES_ARGS(queue),
		 for_binding ? "*" : "x");
	return wh_text(key);
}

static uint32_t share_of(uint64_t total, unsigned index, unsigned count)
{
	return (uint32_t)((total + count - 1 - index) / count);
}

struct wh_load *wh_load_create(const struct wh_workload *workload, unsigned index, unsigned count,
			       const struct wh_load_host *host)
{
	struct wh_load *load = wh_heap_zalloc(host->heap, sizeof(*load));

	load->workload = workload;
	load->host = *host;
	load->index = index;
	load->count = count;
	load->queues = share_of(workload->queues, index, count);
	load->producers = share_of(workload->producers, index, count);
	load->consumers = share_of(workload->consumers, index, count);
	load->copies = workload->fans_out ? load->queues : 1;
	load->deliveries = load->copies *
			   (workload->is_stream ? WH_MAX(load->consumers / load->queues, 1) : 1);
	load->tracks_outstanding =
		load->consumers > load->queues && !workload->is_stream && !workload->orders_keys;
	load->random.state = index;
	load->progress_ns = host->now_ns();
	load->clients = wh_heap_zalloc(host->heap, (load->consumers + load->producers) *
							   sizeof(*load->clients));
	for (uint32_t at = 0; at < load->consumers + load->producers; at++) {
		load->clients[at].load = load;
		load->clients[at].is_producer = at >= load->consumers;
		load->clients[at].index = at >= load->consumers ? at - load->consumers : at;
	}
	wh_producers_init(load);
	wh_load_init_consumers(load);
	return load;
}

static void wake_producers(struct wh_load *load)
{
	for (uint32_t at = 0; at < load->producers; at++)
		wh_producer_wake(&load->clients[load->consumers + at]);
}

void wh_load_start(struct wh_load *load, uint64_t start_ns)
{
	uint64_t rate = WH_MAX(load->workload->rate, 1);

	/* Producers with a rate are spread out, so that they do not all send at the same moment. */
	for (uint32_t at = 0; at < load->producers; at++)
		load->clients[load->consumers + at].producer.first_ns =
			start_ns + WH_SECOND_NS / rate * at / load->producers;
	load->phase = WH_LOAD_RUNNING;
	load->progress_ns = start_ns;
	wake_producers(load);
}

uint64_t wh_load_next_due_ns(const struct wh_load *load)
{
	return load->phase == WH_LOAD_RUNNING && load->workload->rate > 0 ? load->next_due_ns
									  : UINT64_MAX;
}

void wh_load_finish(struct wh_load *load)
{
	if (load->phase < WH_LOAD_DRAINING)
		load->phase = WH_LOAD_DRAINING;
}

static uint64_t confirms_awaited(const struct wh_load *load)
{
	return load->workload->confirm_window == 0 ? 0 : load->published - load->confirmed;
}

static uint64_t deliveries_awaited(const struct wh_load *load)
{
	if (load->workload->half == WH_PUBLISHING_HALF)
		return 0;
	return load->published * load->deliveries - load->consumed;
}

static bool is_waiting(const struct wh_load *load)
{
	return deliveries_awaited(load) > 0 || confirms_awaited(load) > 0 || load->awaiting > 0;
}

static void connect_client(struct wh_load *load, struct wh_load_client *client)
{
	client->transport = load->host.connect(load->host.context, client);
	if (client->transport == NULL)
		wh_load_fail(load, "cannot open connection %u: no route, port or file for it",
			     load->started);
	client->replies_awaited = 1; /* connection.start */
	load->connected++;
	load->awaiting++;
}

static void connect_some(struct wh_load *load)
{
	uint32_t clients = load->consumers + load->producers;

	while (load->started < clients && load->awaiting < HANDSHAKES_AT_ONCE &&
	       load->phase == WH_LOAD_CONNECTING)
		connect_client(load, &load->clients[load->started++]);
	if (load->started == clients && load->awaiting == 0 && load->phase == WH_LOAD_CONNECTING) {
		load->phase = WH_LOAD_FILLING;
		wake_producers(load);
	}
}

static void advance(struct wh_load *load)
{
	const struct wh_workload *workload = load->workload;
	enum wh_load_phase phase = load->phase;

	if (phase == WH_LOAD_CONNECTING) {
		connect_some(load);
	} else if (phase == WH_LOAD_FILLING && confirms_awaited(load) == 0 &&
		   load->published >= workload->backlog * load->producers) {
		load->phase = WH_LOAD_SUBSCRIBING;
		for (uint32_t at = 0; at < load->consumers; at++)
			wh_load_subscribe(&load->clients[at]);
	} else if (phase == WH_LOAD_SUBSCRIBING && load->awaiting == 0) {
		load->phase = WH_LOAD_READY;
	} else if (phase == WH_LOAD_RUNNING && workload->messages > 0 &&
		   load->published == (workload->backlog + workload->messages) * load->producers) {
		load->phase = WH_LOAD_DRAINING;
	} else if (phase == WH_LOAD_DRAINING && !is_waiting(load)) {
		load->phase = WH_LOAD_CLOSING;
		wh_load_flush_consumers(load, true);
		for (uint32_t at = 0; at < load->started; at++)
			wh_load_disconnect(&load->clients[at]);
	} else if (phase == WH_LOAD_CLOSING && load->connected == 0) {
		load->phase = WH_LOAD_DONE;
	}
}

static void check_progress(struct wh_load *load, uint64_t now_ns)
{
	uint64_t timeout_s = load->workload->timeout_s;

	if (load->arrival_ns != 0 || !is_waiting(load))
		load->progress_ns = now_ns;
	if (now_ns < load->progress_ns + timeout_s * WH_SECOND_NS)
		return;
	if (load->awaiting > 0)
		wh_load_fail(load, "the broker has not answered for %" PRIu64 " s", timeout_s);
	else
		wh_load_fail(load,
			     "messages were lost, or the broker stalled: for %" PRIu64
			     " s, %" PRIu64 " have not been delivered and %" PRIu64
			     " not confirmed",
			     timeout_s, deliveries_awaited(load), confirms_awaited(load));
}

enum wh_load_phase wh_load_poll(struct wh_load *load)
{
	uint64_t now_ns = load->host.now_ns();

	check_progress(load, now_ns);
	wh_load_flush_consumers(load, now_ns > load->progress_ns + ACK_DELAY_NS);
	load->arrival_ns = 0;
	if (load->phase == WH_LOAD_RUNNING && load->workload->rate > 0 &&
	    now_ns >= load->next_due_ns) {
		load->next_due_ns = UINT64_MAX;
		wake_producers(load);
	}
	if (load->phase == WH_LOAD_RUNNING || load->phase == WH_LOAD_FILLING)
		wh_producers_publish(load, now_ns);
	advance(load);
	return load->phase;
}

void wh_load_totals_merge(struct wh_load_totals *into, const struct wh_load_totals *from)
{
	into->published += from->published;
	into->published_bytes += from->published_bytes;
	into->confirmed += from->confirmed;
	into->consumed += from->consumed;
	into->consumed_bytes += from->consumed_bytes;
	wh_histogram_merge(&into->latency_ns, &from->latency_ns);
}

void wh_load_collect(struct wh_load *load, struct wh_load_totals *totals)
{
	wh_load_totals_merge(totals, &load->totals);
	memset(&load->totals, 0, sizeof(load->totals));
}
