/* The sender's scoreboard, kept as a sorted array of sequence ranges. */
#include "dataplane/net/flight.h"

#include "dataplane/lib/assert.h"

#define ENTRIES_MIN 4
#define ENTRIES_IDLE_MAX 16
#define ENTRIES_USUAL_MAX 1024 /* beyond this, one entry for each KiB in flight */
#define ENTRIES_MAX 8192

enum state {
	IN_FLIGHT,
	SACKED,
	LOST,
};

struct wh_tcp_flight_entry {
	struct wh_tcp_range range;
	uint32_t xmit_id, sent_us;
	uint8_t state;
	bool ambiguous; /* an ACK may be for a transmission before `sent_us` (Karn's rule) */
};

void wh_tcp_flight_init(struct wh_tcp_flight *flight, uint32_t seq, uint32_t rtt_us)
{
	*flight = (struct wh_tcp_flight){
		.sample_us = WH_TCP_NO_RTT,
		.min_rtt_us = rtt_us,
		.delivered_end = seq,
	};
}

void wh_tcp_flight_clear(struct wh_tcp_flight *flight, struct wh_heap *heap)
{
	wh_heap_free(heap, flight->entries);
	flight->entries = NULL;
	flight->first = flight->end = flight->capacity = 0;
	flight->sacked_bytes = flight->lost_bytes = 0;
}

static void set_state(struct wh_tcp_flight *flight, struct wh_tcp_flight_entry *entry,
		      enum state state)
{
	uint32_t bytes = entry->range.end - entry->range.start;

	flight->sacked_bytes +=
		(state == SACKED ? bytes : 0) - (entry->state == SACKED ? bytes : 0);
	flight->lost_bytes += (state == LOST ? bytes : 0) - (entry->state == LOST ? bytes : 0);
	entry->state = state;
}

/* Halves the number of entries by merging neighbours. The lost detail costs a needless
 * retransmission at worst. The entries must start at index 0. */
static void coarsen(struct wh_tcp_flight *flight)
{
	uint16_t kept = 0;

	for (size_t at = 0; at < flight->end; at += 2) {
		struct wh_tcp_flight_entry entry = flight->entries[at];

		if (at + 1 < flight->end) {
			struct wh_tcp_flight_entry *next = &flight->entries[at + 1];

			if (entry.state != next->state) {
				enum state state = entry.state == LOST || next->state == LOST
							   ? LOST
							   : IN_FLIGHT;

				set_state(flight, &entry, state);
				set_state(flight, next, state);
			}
			if (wh_tcp_after(next->xmit_id, entry.xmit_id)) {
				entry.xmit_id = next->xmit_id;
				entry.sent_us = next->sent_us;
			}
			entry.range.end = next->range.end;
			entry.ambiguous = true;
		}
		flight->entries[kept++] = entry;
	}
	flight->end = kept;
}

static bool may_grow(const struct wh_tcp_flight *flight)
{
	if (flight->capacity < ENTRIES_USUAL_MAX)
		return true;
	return flight->capacity < ENTRIES_MAX &&
	       flight->entries[flight->end - 1].range.end - flight->entries[0].range.start >
		       flight->end * WH_KIB;
}

/* Makes room for two more entries. This may move the entries. */
static void make_room(struct wh_tcp_flight *flight, struct wh_heap *heap)
{
	size_t count = flight->end - flight->first,
	       bytes = count * sizeof(struct wh_tcp_flight_entry);

	if (flight->end + 2 <= flight->capacity)
		return;
	if (flight->first > 0)
		memmove(flight->entries, flight->entries + flight->first, bytes);
	flight->first = 0;
	flight->end = (uint16_t)count;
	if (count + 2 <= flight->capacity * 3U / 4)
		return;
	if (!may_grow(flight)) {
		coarsen(flight);
		return;
	}
	flight->capacity = WH_MAX(2 * flight->capacity, ENTRIES_MIN);
	flight->entries = wh_heap_resize(heap, flight->entries, bytes,
					 flight->capacity * sizeof(struct wh_tcp_flight_entry));
}

/* Makes an entry start at `seq`, searching from index `at`, and returns its index. Needs room. */
static size_t split(struct wh_tcp_flight *flight, size_t at, uint32_t seq)
{
	struct wh_tcp_flight_entry *entries = flight->entries;

	while (at < flight->end && !wh_tcp_after(entries[at].range.end, seq))
		at++;
	if (at == flight->end || entries[at].range.start == seq)
		return at;
	memmove(&entries[at + 1], &entries[at], (flight->end++ - at) * sizeof(*entries));
	entries[at].range.end = entries[at + 1].range.start = seq;
	return at + 1;
}

/* Splits entries at both ends of `range`. Returns the first in it; `*end` is past the last. */
static struct wh_tcp_flight_entry *split_around(struct wh_tcp_flight *flight, struct wh_heap *heap,
						struct wh_tcp_range range,
						struct wh_tcp_flight_entry **end)
{
	make_room(flight, heap);

	size_t first = split(flight, flight->first, range.start);

	*end = flight->entries + split(flight, first, range.end);
	return flight->entries + first;
}

void wh_tcp_flight_send(struct wh_tcp_flight *flight, struct wh_heap *heap,
			struct wh_tcp_range range, uint32_t now_us)
{
	make_room(flight, heap);
	flight->entries[flight->end++] = (struct wh_tcp_flight_entry){ .range = range,
								       .xmit_id = ++flight->xmit_id,
								       .sent_us = now_us };
}

static bool sent_before_newest(const struct wh_tcp_flight *flight,
			       const struct wh_tcp_flight_entry *entry)
{
	return entry->xmit_id == flight->newest_xmit_id
		       ? wh_tcp_before(entry->range.end, flight->newest_end)
		       : wh_tcp_before(entry->xmit_id, flight->newest_xmit_id);
}

/* RFC 8985 6.2, steps 1 to 3. */
static void note_arrival(struct wh_tcp_flight *flight, const struct wh_tcp_flight_entry *entry,
			 uint32_t now_us)
{
	uint32_t rtt_us = now_us - entry->sent_us;

	if (wh_tcp_after(entry->range.end, flight->delivered_end))
		flight->delivered_end = entry->range.end;
	else if (!entry->ambiguous)
		flight->reordered = true;

	if (!entry->ambiguous) {
		flight->sample_us = rtt_us;
		flight->min_rtt_us = WH_MIN(flight->min_rtt_us, rtt_us);
	} else if (rtt_us < flight->min_rtt_us) {
		return;
	}
	if (!sent_before_newest(flight, entry)) {
		flight->newest_xmit_id = entry->xmit_id;
		flight->newest_end = entry->range.end;
		flight->newest_rtt_us = rtt_us;
	}
}

void wh_tcp_flight_ack(struct wh_tcp_flight *flight, struct wh_heap *heap, uint32_t ack,
		       uint32_t now_us)
{
	bool follows_ambiguous = false;

	while (flight->first < flight->end &&
	       wh_tcp_before(flight->entries[flight->first].range.start, ack)) {
		struct wh_tcp_flight_entry *entry = &flight->entries[flight->first], acked = *entry;

		if (wh_tcp_after(entry->range.end, ack))
			acked.range.end = entry->range.start = ack;
		else
			flight->first++;
		if (acked.state != SACKED) {
			/* What lay behind a hole may have arrived long before that was filled. */
			acked.ambiguous |= follows_ambiguous;
			follows_ambiguous = acked.ambiguous;
			note_arrival(flight, &acked, now_us);
		}
		set_state(flight, &acked, IN_FLIGHT);
	}
	if (flight->first < flight->end)
		return;
	flight->first = flight->end = 0;
	if (flight->capacity > ENTRIES_IDLE_MAX)
		wh_tcp_flight_clear(flight, heap);
}

/* Merges these entries with their SACKed neighbours, so that the array grows with the number of
 * holes and not with the number of ACKs. */
static void join_sacked(struct wh_tcp_flight *flight, struct wh_tcp_flight_entry *first,
			struct wh_tcp_flight_entry *end)
{
	const struct wh_tcp_flight_entry *array_end = flight->entries + flight->end;

	first -= first > flight->entries + flight->first && first[-1].state == SACKED;
	end += end < array_end && end->state == SACKED;
	if (end - first < 2)
		return;
	first->range.end = end[-1].range.end;
	first->ambiguous = true;
	memmove(first + 1, end, (size_t)(array_end - end) * sizeof(*end));
	flight->end -= (uint16_t)(end - first - 1);
}

void wh_tcp_flight_sack(struct wh_tcp_flight *flight, struct wh_heap *heap,
			struct wh_tcp_range range, uint32_t now_us)
{
	struct wh_tcp_flight_entry *end, *first = split_around(flight, heap, range, &end);

	for (struct wh_tcp_flight_entry *entry = first; entry < end; entry++) {
		if (entry->state != SACKED)
			note_arrival(flight, entry, now_us);
		set_state(flight, entry, SACKED);
	}
	join_sacked(flight, first, end);
}

void wh_tcp_flight_resend(struct wh_tcp_flight *flight, struct wh_heap *heap,
			  struct wh_tcp_range range, uint32_t now_us)
{
	flight->xmit_id++;
	for (struct wh_tcp_flight_entry *end, *entry = split_around(flight, heap, range, &end);
	     entry < end; entry++) {
		set_state(flight, entry, IN_FLIGHT);
		entry->xmit_id = flight->xmit_id;
		entry->sent_us = now_us;
		entry->ambiguous = true;
	}
}

void wh_tcp_flight_mark_lost(struct wh_tcp_flight *flight, struct wh_heap *heap,
			     struct wh_tcp_range range)
{
	for (struct wh_tcp_flight_entry *end, *entry = split_around(flight, heap, range, &end);
	     entry < end; entry++) {
		/* A SACKed range arrived long ago, so its next ACK is no RTT sample. */
		entry->ambiguous |= entry->state == SACKED;
		set_state(flight, entry, LOST);
	}
}

void wh_tcp_flight_unmark_lost(struct wh_tcp_flight *flight)
{
	for (size_t at = flight->first; flight->lost_bytes > 0; at++) {
		if (flight->entries[at].state == LOST)
			set_state(flight, &flight->entries[at], IN_FLIGHT);
	}
}

bool wh_tcp_flight_has_loss(const struct wh_tcp_flight *flight)
{
	return flight->lost_bytes > 0 ||
	       (flight->sacked_bytes > 0 && flight->entries[flight->first].ambiguous);
}

/* RFC 8985 6.2, step 5. */
uint32_t wh_tcp_flight_detect_loss(struct wh_tcp_flight *flight, uint32_t reo_wnd_us,
				   uint32_t now_us)
{
	uint32_t due_us = flight->newest_rtt_us + reo_wnd_us, wait_us = 0;

	for (size_t at = flight->first; at < flight->end; at++) {
		struct wh_tcp_flight_entry *entry = &flight->entries[at];
		uint32_t age_us = now_us - entry->sent_us;

		if (entry->state != IN_FLIGHT)
			continue;
		if (!sent_before_newest(flight, entry)) {
			/* Entries after a first transmission were all sent later. */
			if (!entry->ambiguous)
				break;
			continue;
		}
		if (age_us >= due_us)
			set_state(flight, entry, LOST);
		else
			wait_us = WH_MAX(wait_us, due_us - age_us);
	}
	return wait_us;
}

struct wh_tcp_range wh_tcp_flight_first_lost(const struct wh_tcp_flight *flight)
{
	size_t at = flight->first;

	WH_ASSERT(flight->lost_bytes > 0);
	while (flight->entries[at].state != LOST)
		at++;

	struct wh_tcp_range range = flight->entries[at].range;

	while (++at < flight->end && flight->entries[at].state == LOST)
		range.end = flight->entries[at].range.end;
	return range;
}

struct wh_tcp_range wh_tcp_flight_last_missing(const struct wh_tcp_flight *flight)
{
	size_t at = flight->end - 1U;

	WH_ASSERT(flight->first < flight->end);
	while (at > flight->first && flight->entries[at].state == SACKED)
		at--;

	struct wh_tcp_range range = flight->entries[at].range;

	while (at-- > flight->first && flight->entries[at].state != SACKED)
		range.start = flight->entries[at].range.start;
	return range;
}
