#include "perf/qualify/core.h"

#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/lib/list.h"
#include "drivers/host/host.h"
#include "perf/qualify/sizes.h"

#define HEAP_BYTES (16 * WH_GIB) /* of address space */
#define ROUND_TRIP_BYTES 64
#define BULK_BYTES (256 * WH_KIB)
#define BULK_CONNECTIONS 2 /* on each core */
#define BULK_DEPTH 3       /* requests that are under way on each of those */
#define TIMED_STEPS 3
#define USUAL_MSS 1448 /* stands in if a card joins the segments that would show it */

/* Owner: the core that accepted it. */
struct connection {
	struct wh_stage_core *core;
	struct wh_transport *transport;
	struct wh_list link;
	struct wh_qualify_reader reader;
	bool has_greeted;
	unsigned unanswered;
	struct wh_qualify_message asked; /* the unanswered ones are all alike */
};

struct wh_stage_core {
	struct wh_stage *stage;
	unsigned index;
	pthread_t thread;
	struct wh_heap heap;
	struct wh_wheel wheel;
	struct wh_random random;
	struct wh_list strangers, connections; /* before their greeting, and after it */

	enum wh_step step;
	uint64_t now_us, until_us; /* when a timed step makes its last request */
	unsigned unanswered;
	struct wh_step_totals totals;
	_Atomic enum wh_step done; /* released here, and acquired in wh_stage_core_totals */

	uint32_t mss, last_piece_bytes;
	uint32_t sizes[WH_QUALIFY_SIZES_MAX];
	unsigned size_count, sizes_asked; /* each is asked for twice: copied, and lent */
};

void wh_stage_fail(struct wh_stage *stage, const char *format, ...)
{
	va_list values;

	pthread_mutex_lock(&stage->lock);
	va_start(values, format);
	if (stage->failure[0] == '\0')
		vsnprintf(stage->failure, sizeof(stage->failure), format, values);
	va_end(values);
	pthread_mutex_unlock(&stage->lock);
}

static void ask(struct connection *connection, struct wh_qualify_message message, bool is_lent)
{
	connection->asked = message;
	connection->unanswered++;
	connection->core->unanswered++;
	wh_qualify_send(connection->transport, message, &connection->core->random, is_lent);
}

static void request(struct connection *connection, uint32_t body_bytes, uint32_t answer_bytes,
		    bool is_lent)
{
	ask(connection,
	    (struct wh_qualify_message){ WH_QUALIFY_REQUEST, body_bytes,
					 .values = { answer_bytes } },
	    is_lent);
}

/* Makes the step's next request, if it has one. */
static void go_on(struct connection *connection)
{
	struct wh_stage_core *core = connection->core;

	if (core->step == WH_STEP_SIZES && core->sizes_asked < 2 * core->size_count) {
		uint32_t bytes = core->sizes[core->sizes_asked / 2];

		request(connection, bytes, bytes, core->sizes_asked++ % 2 == 1);
	}
	if (core->now_us > core->until_us)
		return;
	if (core->step == WH_STEP_ROUND_TRIPS)
		request(connection, ROUND_TRIP_BYTES, ROUND_TRIP_BYTES, false);
	else if (core->step == WH_STEP_SEND)
		request(connection, BULK_BYTES, 0, true);
	else if (core->step == WH_STEP_RECEIVE)
		request(connection, 0, BULK_BYTES, false);
}

/* Begins the step on the core's connection with that number. */
static void begin_on(struct connection *connection, uint64_t number)
{
	struct wh_stage_core *core = connection->core;

	switch (core->step) {
	case WH_STEP_FIRST_TALLY:
	case WH_STEP_LIGHT_TALLY:
	case WH_STEP_FULL_TALLY:
		ask(connection, (struct wh_qualify_message){ WH_QUALIFY_ASK_TALLY }, false);
		break;
	case WH_STEP_SEGMENT:
		if (number == 0)
			request(connection, 0, BULK_BYTES, false);
		break;
	case WH_STEP_SIZES:
	case WH_STEP_ROUND_TRIPS:
		if (number == 0 || core->step == WH_STEP_ROUND_TRIPS)
			go_on(connection);
		break;
	case WH_STEP_SEND:
	case WH_STEP_RECEIVE:
		for (unsigned depth = 0; number < BULK_CONNECTIONS && depth < BULK_DEPTH; depth++)
			go_on(connection);
		break;
	case WH_STEP_FAREWELL:
		wh_qualify_send(connection->transport, core->stage->farewell, &core->random, false);
		break;
	default:
		break;
	}
}

static struct connection *connection_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct connection, link);
}

static void drop(struct connection *connection)
{
	struct wh_stage_core *core = connection->core;

	if (connection->has_greeted)
		atomic_fetch_sub_explicit(&core->stage->greeted, 1, memory_order_relaxed);
	core->unanswered -= connection->unanswered;
	connection->transport->ops->abort(connection->transport);
	wh_list_remove(&connection->link);
	wh_heap_free(&core->heap, connection);
}

static void drop_all(struct wh_list *connections)
{
	WH_LIST_FOR_EACH(at, connections)
		drop(connection_of(at));
}

static void begin(struct wh_stage_core *core, enum wh_step step)
{
	core->step = step;
	core->totals = (struct wh_step_totals){ .mss = core->mss };
	core->until_us = core->now_us + core->stage->options->seconds * WH_SECOND_US / TIMED_STEPS;
	if (step > WH_STEP_MEET)
		drop_all(&core->strangers);
	if (step == WH_STEP_SIZES)
		core->size_count = wh_qualify_sizes(core->mss ?: USUAL_MSS, core->sizes);
	if (step == WH_STEP_STOP)
		drop_all(&core->connections);
	WH_LIST_FOR_EACH(at, &core->connections)
		begin_on(connection_of(at), core->totals.connections++);
}

static void fail_on(const struct connection *connection, const char *what)
{
	const struct wh_stage_core *core = connection->core;

	if (connection->unanswered > 0 && connection->asked.kind == WH_QUALIFY_REQUEST)
		wh_stage_fail(core->stage,
			      "%s, when data core %u had sent a body of %u bytes and asked for one "
			      "of %u",
			      what, core->index, connection->asked.body_bytes,
			      connection->asked.values[0]);
	else
		wh_stage_fail(core->stage, "%s on data core %u", what, core->index);
}

/* While the peer connects, and once it has been sent away, a connection may come and go. */
static void lose(struct connection *connection, const char *why)
{
	enum wh_step step = connection->core->step;

	if (connection->has_greeted && step > WH_STEP_MEET && step < WH_STEP_FAREWELL)
		fail_on(connection, why);
	drop(connection);
}

static void on_greeting(struct connection *connection)
{
	struct wh_stage_core *core = connection->core;
	struct wh_stage *stage = core->stage;

	pthread_mutex_lock(&stage->lock);
	memcpy(stage->peer, connection->reader.text, sizeof(stage->peer));
	pthread_mutex_unlock(&stage->lock);
	connection->has_greeted = true;
	wh_list_remove(&connection->link);
	wh_list_append(&core->connections, &connection->link);
	atomic_fetch_add_explicit(&stage->greeted, 1, memory_order_relaxed);
	wh_qualify_send(connection->transport,
			(struct wh_qualify_message){ WH_QUALIFY_WELCOME,
						     .values = { wh_stage_connections(stage) } },
			&core->random, false);
}

static uint64_t segments_of(const struct wh_stage_core *core, uint32_t body_bytes)
{
	uint32_t mss = core->mss ?: USUAL_MSS;

	return (WH_QUALIFY_HEAD_BYTES + body_bytes + mss - 1) / mss;
}

static void on_answer(struct connection *connection)
{
	struct wh_stage_core *core = connection->core;
	struct wh_step_totals *totals = &core->totals;
	const struct wh_qualify_message *answer = &connection->reader.message;
	uint32_t sent_bytes = answer->values[1];

	if (answer->values[0] != 0)
		wh_stage_fail(core->stage,
			      "byte %u of a body of %u bytes from data core %u reached the peer "
			      "changed, with a valid checksum",
			      answer->values[0], sent_bytes, core->index);
	if (connection->reader.wrong_at != 0)
		wh_stage_fail(core->stage,
			      "byte %u of a body of %u bytes from the peer reached data core %u "
			      "changed, and no checksum stopped it",
			      connection->reader.wrong_at, answer->body_bytes, core->index);
	totals->exchanges++;
	totals->sent_bytes += sent_bytes;
	totals->received_bytes += answer->body_bytes;
	totals->sent_segments += segments_of(core, sent_bytes);
	totals->received_segments += segments_of(core, answer->body_bytes);
	totals->mss = core->mss;
	totals->is_ipv6 = connection->transport->peer.is_ipv6;
	go_on(connection);
}

/* Returns false if the message is not what was asked for. */
static bool on_message(struct connection *connection)
{
	struct wh_step_totals *totals = &connection->core->totals;
	const struct wh_qualify_message *got = &connection->reader.message;
	const struct wh_qualify_message *asked = &connection->asked;

	if (!connection->has_greeted && got->kind == WH_QUALIFY_GREETING) {
		on_greeting(connection);
		return true;
	}
	if (connection->unanswered == 0 || got->kind != asked->kind + 1 ||
	    got->body_bytes != asked->values[0])
		return false;
	connection->unanswered--;
	connection->core->unanswered--;
	if (got->kind == WH_QUALIFY_ANSWER) {
		on_answer(connection);
	} else {
		totals->peer_retransmissions += got->values[0];
		totals->peer_bad_checksums = WH_MAX(totals->peer_bad_checksums, got->values[1]);
	}
	return true;
}

/* The stack hands over a segment at a time, unless it has joined some after a loss. So the MSS is
 * the largest size that comes twice in a row. */
static void watch_segments(struct wh_stage_core *core, size_t bytes)
{
	if (bytes == core->last_piece_bytes && bytes < WH_NET_MTU_MAX)
		core->mss = WH_MAX(core->mss, (uint32_t)bytes);
	core->last_piece_bytes = (uint32_t)bytes;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct connection *connection = owner;

	if (connection->core->step == WH_STEP_SEGMENT)
		watch_segments(connection->core, bytes.size);
	while (bytes.size > 0) {
		enum wh_qualify_progress progress = wh_qualify_read(&connection->reader, &bytes);

		if (progress == WH_QUALIFY_GARBAGE ||
		    (progress == WH_QUALIFY_WHOLE && !on_message(connection))) {
			lose(connection, "the head of a message arrived changed");
			return;
		}
	}
}

static bool on_opened(void *context, struct wh_transport *transport)
{
	struct wh_stage_core *core = context;

	if (core->step > WH_STEP_MEET)
		return false;

	struct connection *connection = wh_heap_zalloc(&core->heap, sizeof(*connection));

	connection->core = core;
	connection->transport = transport;
	transport->owner = connection;
	wh_list_append(&core->strangers, &connection->link);
	return true;
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	(void)how;
	lose(owner, "a connection was reset");
}

static void check_time(struct wh_stage_core *core)
{
	uint64_t timeout_s = core->stage->options->timeout_s;
	char what[64];

	if (core->now_us < core->until_us + timeout_s * WH_SECOND_US)
		return;
	snprintf(what, sizeof(what), "%" PRIu64 " s ran out", timeout_s);
	WH_LIST_FOR_EACH(at, &core->connections) {
		if (connection_of(at)->unanswered > 0)
			fail_on(connection_of(at), what);
	}
}

static void *run(void *argument)
{
	struct wh_stage_core *core = argument;
	struct wh_stage *stage = core->stage;
	const struct wh_transport_handler handler = { core, on_opened, on_received, NULL,
						      on_ended };

	wh_host_set_up_thread(stage->options->nic.cpus[core->index], "wh-qualify");

	struct wh_dpdk_core *nic = wh_dpdk_attach(stage->dpdk, core->index, &core->heap,
						  &core->wheel, &handler, wh_host_now_us());

	while (core->step != WH_STEP_STOP) {
		enum wh_step step = atomic_load_explicit(&stage->step, memory_order_acquire);
		uint64_t handed_to;

		core->now_us = wh_host_now_us();
		if (step != core->step)
			begin(core, step);
		wh_wheel_run(&core->wheel, core->now_us);

		unsigned frames = wh_dpdk_receive(nic, core->now_us);

		frames += wh_dpdk_transmit(nic, core->now_us, &handed_to);
		if (core->unanswered == 0)
			atomic_store_explicit(&core->done, core->step, memory_order_release);
		else
			check_time(core);
		if (frames == 0)
			sched_yield();
	}
	wh_dpdk_detach(nic);
	return NULL;
}

struct wh_stage_core *wh_stage_core_start(struct wh_stage *stage, unsigned index)
{
	struct wh_stage_core *core = wh_host_reserve(sizeof(*core));
	void *memory = wh_host_reserve(HEAP_BYTES);

	if (core == NULL || memory == NULL)
		err(EXIT_FAILURE, "mmap");
	core->stage = stage;
	core->index = index;
	core->random.state = wh_host_random();
	wh_heap_init(&core->heap, memory, HEAP_BYTES);
	wh_wheel_init(&core->wheel, wh_host_now_us());
	wh_list_init(&core->strangers);
	wh_list_init(&core->connections);
	if (pthread_create(&core->thread, NULL, run, core) != 0)
		errx(EXIT_FAILURE, "cannot start a data core");
	return core;
}

const struct wh_step_totals *wh_stage_core_totals(const struct wh_stage_core *core,
						  enum wh_step step)
{
	return atomic_load_explicit(&core->done, memory_order_acquire) == step ? &core->totals
									       : NULL;
}

void wh_stage_core_join(struct wh_stage_core *core)
{
	pthread_join(core->thread, NULL);
}
