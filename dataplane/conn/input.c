/* Input is parsed where the transport received it. Only two things are copied to the inbox: the
 * start of a frame whose end is in a later packet, and whatever arrives while the session is
 * parked. The latter counts against the receive window, which bounds it; and once the inboxes of a
 * core have used up their allowance, a parked session takes no more at all. */
#include "dataplane/conn/private.h"

/* An inbox of this size is kept when it empties, since the next packet may well need it. */
#define INBOX_BYTES_KEPT ((size_t)512)

/* What was refused comes again at the client's next TCP timeout. Those double, to at most 120 s on
 * Linux, so the next but one is up to three times as far off as the refusal was long. */
#define RESEND_WAIT_FACTOR 3
#define RESEND_WAIT_US_MAX (240 * WH_SECOND_US)

static struct wh_bytes contents(const struct wh_inbox *inbox)
{
	return wh_bytes_of(inbox->bytes + inbox->start, inbox->end - inbox->start);
}

static bool is_empty(const struct wh_inbox *inbox)
{
	return inbox->start == inbox->end;
}

static void set_refusing(struct wh_conn *conn, bool refuses)
{
	uint64_t now_us = conn->core->now_us;

	if (refuses == conn->transport->refuses_input)
		return;
	conn->core->refusing += refuses - conn->transport->refuses_input;
	conn->transport->refuses_input = refuses;
	if (!refuses)
		conn->resends_by_us =
			now_us + WH_MIN(RESEND_WAIT_FACTOR * (now_us - conn->refused_from_us),
					RESEND_WAIT_US_MAX);
	else if (conn->refused_from_us == 0)
		conn->refused_from_us = now_us;
}

/* The sweep that is under way is still excused, as the client may have had little of its time. */
static void note_resent(struct wh_conn *conn)
{
	conn->refused_from_us = 0;
	conn->resends_by_us = WH_MIN(conn->resends_by_us, conn->core->now_us + WH_SWEEP_US);
}

static bool inboxes_are_full(const struct wh_conn_table *conns)
{
	return conns->inbox_bytes > conns->allowance_bytes;
}

static void free_inbox(struct wh_conn *conn)
{
	conn->core->inbox_bytes -= conn->inbox.capacity;
	wh_heap_free(conn->core->heap, conn->inbox.bytes);
	conn->inbox = (struct wh_inbox){ 0 };
	conn->core->is_low_memory = inboxes_are_full(conn->core);
}

static void make_room(struct wh_conn *conn, size_t bytes)
{
	struct wh_inbox *inbox = &conn->inbox;
	size_t kept = inbox->end - inbox->start;
	size_t capacity = WH_MAX(2 * kept + bytes, INBOX_BYTES_KEPT);
	uint8_t *larger = wh_heap_alloc(conn->core->heap, capacity);

	if (kept > 0)
		wh_copy(larger, contents(inbox));
	free_inbox(conn);
	conn->core->inbox_bytes += capacity;
	*inbox = (struct wh_inbox){ .bytes = larger, .end = kept, .capacity = capacity };
	conn->core->is_low_memory = inboxes_are_full(conn->core);
	if (capacity > WH_INBOX_BYTES_SMALL)
		wh_conn_note_holding(conn);
}

static void keep(struct wh_conn *conn, struct wh_bytes bytes)
{
	struct wh_inbox *inbox = &conn->inbox;

	if (bytes.size == 0 || conn->phase == WH_CONN_ENDING)
		return;
	if (inbox->capacity - inbox->end < bytes.size) {
		if (wh_heap_is_overfull(conn->core->heap)) {
			conn->broken = true;
			wh_conn_end(conn, "the broker has no memory left for its input");
			return;
		}
		make_room(conn, bytes.size);
	}
	wh_copy(inbox->bytes + inbox->end, bytes);
	inbox->end += bytes.size;
}

static void parse_kept(struct wh_conn *conn)
{
	struct wh_inbox *inbox = &conn->inbox;

	inbox->start += wh_conn_parse(conn, contents(inbox));
	if (!is_empty(inbox))
		return;
	inbox->start = inbox->end = 0;
	if (inbox->capacity > INBOX_BYTES_KEPT)
		free_inbox(conn);
}

/* How many more bytes the parser needs before it can get on with the inbox. */
static size_t bytes_missing(const struct wh_conn *conn)
{
	struct wh_bytes kept = contents(&conn->inbox);

	if (conn->phase == WH_CONN_NEW)
		return WH_PROTOCOL_HEADER_BYTES - kept.size;
	if (kept.size < WH_FRAME_HEAD_BYTES)
		return WH_FRAME_HEAD_BYTES - kept.size;
	return (size_t)wh_frame_read_head(kept.data).size + WH_FRAME_OVERHEAD - kept.size;
}

static void count_held(struct wh_conn *conn)
{
	conn->transport->held_bytes = conn->parked ? conn->inbox.end - conn->inbox.start : 0;
	set_refusing(conn, conn->transport->held_bytes > WH_HELD_BYTES_ALWAYS &&
				   conn->core->is_low_memory);
}

void wh_conn_parse_inbox(struct wh_conn *conn)
{
	size_t held_before = conn->transport->held_bytes;
	bool refused = conn->transport->refuses_input;

	parse_kept(conn);
	count_held(conn);
	if (conn->transport->held_bytes < held_before ||
	    (refused && !conn->transport->refuses_input))
		conn->transport->ops->resume(conn->transport);
}

void wh_conn_receive(struct wh_conn *conn, struct wh_bytes bytes)
{
	if (!conn->parked && conn->transport->held_bytes > 0)
		wh_conn_parse_inbox(conn);
	if (conn->refused_from_us != 0 && !conn->transport->refuses_input)
		note_resent(conn);
	while (!conn->parked && !is_empty(&conn->inbox) && bytes.size > 0) {
		size_t taken = WH_MIN(bytes_missing(conn), bytes.size);

		keep(conn, wh_bytes_of(bytes.data, taken));
		bytes = wh_bytes_from(bytes, taken);
		parse_kept(conn);
	}
	keep(conn, wh_bytes_from(bytes, wh_conn_parse(conn, bytes)));
	count_held(conn);
}

void wh_conn_end_input(struct wh_conn *conn)
{
	set_refusing(conn, false);
	free_inbox(conn);
}

/* The one packet that each blocked publisher may be left with could keep them all blocked. */
size_t wh_conn_table_memory_used(const struct wh_conn_table *conns)
{
	size_t excess = conns->inbox_bytes - WH_MIN(conns->allowance_bytes, conns->inbox_bytes);

	return conns->heap->used_bytes - conns->reserved_bytes -
	       WH_MIN(excess, conns->refusing * WH_INBOX_BYTES_SMALL);
}
