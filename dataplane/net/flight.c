#include "dataplane/net/flight.h"

#include "dataplane/lib/assert.h"

#define RUNS_MIN 4
#define RUNS_IDLE_MAX 16
#define RUNS_USUAL_MAX 1024 /* beyond this, one for each KiB in flight */
#define RUNS_MAX 8192

enum fate {
	FLYING,
	SACKED,
	LOST,
};

struct wh_run {
	struct wh_span span;
	uint32_t serial, sent_us;
	uint8_t fate;
	bool ambiguous; /* an acknowledgement may be for something sent before `sent_us` */
};

void wh_flight_init(struct wh_flight *flight, uint32_t seq, uint32_t rtt_us)
{
	*flight = (struct wh_flight){
		.sample_us = WH_NO_RTT,
		.min_rtt_us = rtt_us,
		.delivered_end = seq,
	};
}

void wh_flight_clear(struct wh_flight *flight, struct wh_heap *heap)
{
	wh_heap_free(heap, flight->runs);
	flight->runs = NULL;
	flight->first = flight->end = flight->capacity = 0;
	flight->sacked_bytes = flight->lost_bytes = 0;
}

static void set_fate(struct wh_flight *flight, struct wh_run *run, enum fate fate)
{
	uint32_t bytes = run->span.end - run->span.start;

	flight->sacked_bytes += (fate == SACKED ? bytes : 0) - (run->fate == SACKED ? bytes : 0);
	flight->lost_bytes += (fate == LOST ? bytes : 0) - (run->fate == LOST ? bytes : 0);
	run->fate = fate;
}

/* Halves the record by joining neighbours. What it forgets costs a needless retransmission at
 * worst. The runs must start at index 0. */
static void coarsen(struct wh_flight *flight)
{
	uint16_t kept = 0;

	for (size_t at = 0; at < flight->end; at += 2) {
		struct wh_run run = flight->runs[at];

		if (at + 1 < flight->end) {
			struct wh_run *next = &flight->runs[at + 1];

			if (run.fate != next->fate) {
				enum fate fate =
					run.fate == LOST || next->fate == LOST ? LOST : FLYING;

				set_fate(flight, &run, fate);
				set_fate(flight, next, fate);
			}
			if (wh_after(next->serial, run.serial)) {
				run.serial = next->serial;
				run.sent_us = next->sent_us;
			}
			run.span.end = next->span.end;
			run.ambiguous = true;
		}
		flight->runs[kept++] = run;
	}
	flight->end = kept;
}

static bool may_grow(const struct wh_flight *flight)
{
	if (flight->capacity < RUNS_USUAL_MAX)
		return true;
	return flight->capacity < RUNS_MAX &&
	       flight->runs[flight->end - 1].span.end - flight->runs[0].span.start >
		       flight->end * WH_KIB;
}

/* Leaves room for two more runs. Runs may move. */
static void make_room(struct wh_flight *flight, struct wh_heap *heap)
{
	size_t count = flight->end - flight->first, bytes = count * sizeof(struct wh_run);

	if (flight->end + 2 <= flight->capacity)
		return;
	if (flight->first > 0)
		memmove(flight->runs, flight->runs + flight->first, bytes);
	flight->first = 0;
	flight->end = (uint16_t)count;
	if (count + 2 <= flight->capacity * 3U / 4)
		return;
	if (!may_grow(flight)) {
		coarsen(flight);
		return;
	}
	flight->capacity = WH_MAX(2 * flight->capacity, RUNS_MIN);
	flight->runs =
		wh_heap_resize(heap, flight->runs, bytes, flight->capacity * sizeof(struct wh_run));
}

/* Makes a run start at `seq`, searching from index `at`, and returns its index. Needs room. */
static size_t split(struct wh_flight *flight, size_t at, uint32_t seq)
{
	struct wh_run *runs = flight->runs;

	while (at < flight->end && !wh_after(runs[at].span.end, seq))
		at++;
	if (at == flight->end || runs[at].span.start == seq)
		return at;
	memmove(&runs[at + 1], &runs[at], (flight->end++ - at) * sizeof(*runs));
	runs[at].span.end = runs[at + 1].span.start = seq;
	return at + 1;
}

/* Makes `span` a whole number of runs. Returns the first, and sets `*end` to after the last. */
static struct wh_run *isolate(struct wh_flight *flight, struct wh_heap *heap, struct wh_span span,
			      struct wh_run **end)
{
	make_room(flight, heap);

	size_t first = split(flight, flight->first, span.start);

	*end = flight->runs + split(flight, first, span.end);
	return flight->runs + first;
}

void wh_flight_send(struct wh_flight *flight, struct wh_heap *heap, struct wh_span span,
		    uint32_t now_us)
{
	make_room(flight, heap);
	flight->runs[flight->end++] =
		(struct wh_run){ .span = span, .serial = ++flight->serial, .sent_us = now_us };
}

static bool sent_before_newest(const struct wh_flight *flight, const struct wh_run *run)
{
	return run->serial == flight->newest_serial ? wh_before(run->span.end, flight->newest_end)
						    : wh_before(run->serial, flight->newest_serial);
}

/* RFC 8985 6.2, steps 1 to 3. */
static void note_arrival(struct wh_flight *flight, const struct wh_run *run, uint32_t now_us)
{
	uint32_t rtt_us = now_us - run->sent_us;

	if (wh_after(run->span.end, flight->delivered_end))
		flight->delivered_end = run->span.end;
	else if (!run->ambiguous)
		flight->reordered = true;

	if (!run->ambiguous) {
		flight->sample_us = rtt_us;
		flight->min_rtt_us = WH_MIN(flight->min_rtt_us, rtt_us);
	} else if (rtt_us < flight->min_rtt_us) {
		return;
	}
	if (!sent_before_newest(flight, run)) {
		flight->newest_serial = run->serial;
		flight->newest_end = run->span.end;
		flight->newest_rtt_us = rtt_us;
	}
}

void wh_flight_ack(struct wh_flight *flight, struct wh_heap *heap, uint32_t ack, uint32_t now_us)
{
	while (flight->first < flight->end &&
	       wh_before(flight->runs[flight->first].span.start, ack)) {
		struct wh_run *run = &flight->runs[flight->first], acked = *run;

		if (wh_after(run->span.end, ack))
			acked.span.end = run->span.start = ack;
		else
			flight->first++;
		if (acked.fate != SACKED)
			note_arrival(flight, &acked, now_us);
		set_fate(flight, &acked, FLYING);
	}
	if (flight->first < flight->end)
		return;
	flight->first = flight->end = 0;
	if (flight->capacity > RUNS_IDLE_MAX)
		wh_flight_clear(flight, heap);
}

/* Makes one run of these and their SACKed neighbours, so that the record is as long as the holes
 * are many, and not the ACKs. */
static void join_sacked(struct wh_flight *flight, struct wh_run *first, struct wh_run *end)
{
	const struct wh_run *record_end = flight->runs + flight->end;

	first -= first > flight->runs + flight->first && first[-1].fate == SACKED;
	end += end < record_end && end->fate == SACKED;
	if (end - first < 2)
		return;
	first->span.end = end[-1].span.end;
	first->ambiguous = true;
	memmove(first + 1, end, (size_t)(record_end - end) * sizeof(*end));
	flight->end -= (uint16_t)(end - first - 1);
}

void wh_flight_sack(struct wh_flight *flight, struct wh_heap *heap, struct wh_span span,
		    uint32_t now_us)
{
	struct wh_run *end, *first = isolate(flight, heap, span, &end);

	for (struct wh_run *run = first; run < end; run++) {
		if (run->fate != SACKED)
			note_arrival(flight, run, now_us);
		set_fate(flight, run, SACKED);
	}
	join_sacked(flight, first, end);
}

void wh_flight_resend(struct wh_flight *flight, struct wh_heap *heap, struct wh_span span,
		      uint32_t now_us)
{
	flight->serial++;
	for (struct wh_run *end, *run = isolate(flight, heap, span, &end); run < end; run++) {
		set_fate(flight, run, FLYING);
		run->serial = flight->serial;
		run->sent_us = now_us;
		run->ambiguous = true;
	}
}

void wh_flight_lose(struct wh_flight *flight, struct wh_heap *heap, struct wh_span span)
{
	for (struct wh_run *end, *run = isolate(flight, heap, span, &end); run < end; run++) {
		/* It arrived long before the peer will say so again. */
		run->ambiguous |= run->fate == SACKED;
		set_fate(flight, run, LOST);
	}
}

/* RFC 8985 6.2, step 5. */
uint32_t wh_flight_detect_loss(struct wh_flight *flight, uint32_t patience_us, uint32_t now_us)
{
	uint32_t due_us = flight->newest_rtt_us + patience_us, wait_us = 0;

	for (size_t at = flight->first; at < flight->end; at++) {
		struct wh_run *run = &flight->runs[at];
		uint32_t age_us = now_us - run->sent_us;

		if (run->fate != FLYING)
			continue;
		if (!sent_before_newest(flight, run)) {
			/* All that follows a first transmission was sent later still. */
			if (!run->ambiguous)
				break;
			continue;
		}
		if (age_us >= due_us)
			set_fate(flight, run, LOST);
		else
			wait_us = WH_MAX(wait_us, due_us - age_us);
	}
	return wait_us;
}

struct wh_span wh_flight_first_lost(const struct wh_flight *flight)
{
	size_t at = flight->first;

	WH_ASSERT(flight->lost_bytes > 0);
	while (flight->runs[at].fate != LOST)
		at++;

	struct wh_span span = flight->runs[at].span;

	while (++at < flight->end && flight->runs[at].fate == LOST)
		span.end = flight->runs[at].span.end;
	return span;
}

struct wh_span wh_flight_last_missing(const struct wh_flight *flight)
{
	size_t at = flight->end - 1U;

	WH_ASSERT(flight->first < flight->end);
	while (at > flight->first && flight->runs[at].fate == SACKED)
		at--;

	struct wh_span span = flight->runs[at].span;

	while (at-- > flight->first && flight->runs[at].fate != SACKED)
		span.start = flight->runs[at].span.start;
	return span;
}
