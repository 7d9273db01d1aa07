/* The phases of a run. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "perf/load/private.h"

#define HANDSHAKES_AT_ONCE 64

/* Acks that wait for more deliveries are sent when none has come for this long. */
#define ACK_PATIENCE_NS (WH_SECOND_NS / 10)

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

struct wh_bytes wh_queue_name(const struct wh_load *load, uint32_t queue,
			      char name[WH_SHORTSTR_MAX + 1])
{
	snprintf(name, WH_SHORTSTR_MAX + 1, load->workload->queues > 1 ? "%s-%u" : "%s",
		 load->workload->queue_prefix, queue * load->count + load->index + 1);
	return wh_text(name);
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
	load->random.state = index;
	load->heard_ns = host->now_ns();
	load->clients = wh_heap_zalloc(host->heap, (load->consumers + load->producers) *
							   sizeof(*load->clients));
	for (uint32_t at = 0; at < load->consumers + load->producers; at++) {
		load->clients[at].load = load;
		load->clients[at].is_producer = at >= load->consumers;
		load->clients[at].index = at >= load->consumers ? at - load->consumers : at;
	}
	wh_producers_init(load);
	wh_consumers_init(load);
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
	load->heard_ns = start_ns;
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

static bool all_confirmed(const struct wh_load *load)
{
	return load->workload->confirm_window == 0 || load->confirmed == load->published;
}

static uint64_t deliveries_awaited(const struct wh_load *load)
{
	return load->workload->half == WH_PUBLISHING_HALF ? 0 : load->published - load->consumed;
}

static void connect_some(struct wh_load *load)
{
	uint32_t clients = load->consumers + load->producers;

	while (load->dialled < clients && load->busy < HANDSHAKES_AT_ONCE &&
	       load->phase == WH_LOAD_CONNECTING)
		wh_client_dial(&load->clients[load->dialled++]);
	if (load->dialled == clients && load->busy == 0 && load->phase == WH_LOAD_CONNECTING) {
		load->phase = WH_LOAD_FILLING;
		wake_producers(load);
	}
}

static void close_all(struct wh_load *load)
{
	load->phase = WH_LOAD_CLOSING;
	wh_consumers_finish_turn(load, true);
	for (uint32_t at = 0; at < load->dialled; at++)
		wh_client_close(&load->clients[at]);
}

static void advance(struct wh_load *load)
{
	const struct wh_workload *workload = load->workload;

	switch (load->phase) {
	case WH_LOAD_CONNECTING:
		connect_some(load);
		break;
	case WH_LOAD_FILLING:
		if (load->published < workload->backlog * load->producers || !all_confirmed(load))
			break;
		load->phase = WH_LOAD_SUBSCRIBING;
		for (uint32_t at = 0; at < load->consumers; at++)
			wh_client_subscribe(&load->clients[at]);
		break;
	case WH_LOAD_SUBSCRIBING:
		if (load->busy == 0)
			load->phase = WH_LOAD_READY;
		break;
	case WH_LOAD_RUNNING:
		if (workload->messages > 0 &&
		    load->published == (workload->backlog + workload->messages) * load->producers)
			load->phase = WH_LOAD_DRAINING;
		break;
	case WH_LOAD_DRAINING:
		if (deliveries_awaited(load) == 0 && all_confirmed(load) && load->busy == 0)
			close_all(load);
		break;
	case WH_LOAD_CLOSING:
		if (load->connected == 0)
			load->phase = WH_LOAD_DONE;
		break;
	default:
		break;
	}
}

static void check_progress(struct wh_load *load, uint64_t now_ns)
{
	uint64_t missing = deliveries_awaited(load), patience_s = load->workload->patience_s;
	bool waiting = missing > 0 || !all_confirmed(load) || load->busy > 0;

	if (load->arrival_ns != 0 || !waiting)
		load->heard_ns = now_ns;
	if (now_ns < load->heard_ns + patience_s * WH_SECOND_NS)
		return;
	if (load->busy > 0)
		wh_load_fail(load, "the broker has not answered for %" PRIu64 " s", patience_s);
	else
		wh_load_fail(load,
			     "messages were lost, or the broker stalled: for %" PRIu64
			     " s, %" PRIu64 " have not been delivered and %" PRIu64
			     " not confirmed",
			     patience_s, missing,
			     all_confirmed(load) ? 0 : load->published - load->confirmed);
}

enum wh_load_phase wh_load_poll(struct wh_load *load)
{
	uint64_t now_ns = load->host.now_ns();

	check_progress(load, now_ns);
	wh_consumers_finish_turn(load, now_ns > load->heard_ns + ACK_PATIENCE_NS);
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

void wh_load_tally_merge(struct wh_load_tally *into, const struct wh_load_tally *from)
{
	into->published += from->published;
	into->published_bytes += from->published_bytes;
	into->confirmed += from->confirmed;
	into->consumed += from->consumed;
	into->consumed_bytes += from->consumed_bytes;
	wh_histogram_merge(&into->latency_ns, &from->latency_ns);
}

void wh_load_collect(struct wh_load *load, struct wh_load_tally *tally)
{
	wh_load_tally_merge(tally, &load->tally);
	memset(&load->tally, 0, sizeof(load->tally));
}
