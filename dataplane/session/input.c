/* Input is parsed where the transport received it. Only two things are copied to the inbox: the
 * start of a frame whose end is in a later packet, and whatever arrives while the session is
 * parked. The latter counts against the receive window, which bounds it; and once the inboxes of a
 * core have used up their allowance, a parked session takes no more at all. */
#include "dataplane/session/private.h"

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

static void set_refusing(struct wh_session *session, bool refuses)
{
	uint64_t now_us = session->core->now_us;

	if (refuses == session->stream->refuses_input)
		return;
	session->core->refusing += refuses - session->stream->refuses_input;
	session->stream->refuses_input = refuses;
	if (!refuses)
		session->resends_by_us =
			now_us + WH_MIN(RESEND_WAIT_FACTOR * (now_us - session->refused_from_us),
					RESEND_WAIT_US_MAX);
	else if (session->refused_from_us == 0)
		session->refused_from_us = now_us;
}

/* The sweep that is under way is still excused, as the client may have had little of its time. */
static void note_resent(struct wh_session *session)
{
	session->refused_from_us = 0;
	session->resends_by_us =
		WH_MIN(session->resends_by_us, session->core->now_us + WH_SWEEP_US);
}

static bool inboxes_are_full(const struct wh_sessions *sessions)
{
	return sessions->inbox_bytes > sessions->allowance_bytes;
}

static void free_inbox(struct wh_session *session)
{
	session->core->inbox_bytes -= session->inbox.capacity;
	wh_heap_free(session->core->heap, session->inbox.bytes);
	session->inbox = (struct wh_inbox){ 0 };
	session->core->is_sparing = inboxes_are_full(session->core);
}

static void make_room(struct wh_session *session, size_t bytes)
{
	struct wh_inbox *inbox = &session->inbox;
	size_t kept = inbox->end - inbox->start;
	size_t capacity = WH_MAX(2 * kept + bytes, INBOX_BYTES_KEPT);
	uint8_t *larger = wh_heap_alloc(session->core->heap, capacity);

	if (kept > 0)
		wh_copy(larger, contents(inbox));
	free_inbox(session);
	session->core->inbox_bytes += capacity;
	*inbox = (struct wh_inbox){ .bytes = larger, .end = kept, .capacity = capacity };
	session->core->is_sparing = inboxes_are_full(session->core);
	if (capacity > WH_INBOX_BYTES_SMALL)
		wh_session_note_holding(session);
}

static void keep(struct wh_session *session, struct wh_bytes bytes)
{
	struct wh_inbox *inbox = &session->inbox;

	if (bytes.size == 0 || session->phase == WH_PHASE_ENDING)
		return;
	if (inbox->capacity - inbox->end < bytes.size) {
		if (wh_heap_is_overfull(session->core->heap)) {
			session->broken = true;
			wh_session_end(session, "the broker has no memory left for its input");
			return;
		}
		make_room(session, bytes.size);
	}
	wh_copy(inbox->bytes + inbox->end, bytes);
	inbox->end += bytes.size;
}

static void parse_kept(struct wh_session *session)
{
	struct wh_inbox *inbox = &session->inbox;

	inbox->start += wh_session_parse(session, contents(inbox));
	if (!is_empty(inbox))
		return;
	inbox->start = inbox->end = 0;
	if (inbox->capacity > INBOX_BYTES_KEPT)
		free_inbox(session);
}

/* How many more bytes the parser needs before it can get on with the inbox. */
static size_t bytes_missing(const struct wh_session *session)
{
	struct wh_bytes kept = contents(&session->inbox);

	if (session->phase == WH_PHASE_GREETING)
		return WH_PROTOCOL_HEADER_BYTES - kept.size;
	if (kept.size < WH_FRAME_HEAD_BYTES)
		return WH_FRAME_HEAD_BYTES - kept.size;
	return (size_t)wh_frame_read_head(kept.data).size + WH_FRAME_OVERHEAD - kept.size;
}

static void count_held(struct wh_session *session)
{
	session->stream->held_bytes =
		session->parked ? session->inbox.end - session->inbox.start : 0;
	set_refusing(session, session->stream->held_bytes > WH_HELD_BYTES_ALWAYS &&
				      session->core->is_sparing);
}

void wh_session_parse_inbox(struct wh_session *session)
{
	size_t held_before = session->stream->held_bytes;
	bool refused = session->stream->refuses_input;

	parse_kept(session);
	count_held(session);
	if (session->stream->held_bytes < held_before ||
	    (refused && !session->stream->refuses_input))
		session->stream->ops->resume(session->stream);
}

void wh_session_receive(struct wh_session *session, struct wh_bytes bytes)
{
	if (!session->parked && session->stream->held_bytes > 0)
		wh_session_parse_inbox(session);
	if (session->refused_from_us != 0 && !session->stream->refuses_input)
		note_resent(session);
	while (!session->parked && !is_empty(&session->inbox) && bytes.size > 0) {
		size_t taken = WH_MIN(bytes_missing(session), bytes.size);

		keep(session, wh_bytes_of(bytes.data, taken));
		bytes = wh_bytes_from(bytes, taken);
		parse_kept(session);
	}
	keep(session, wh_bytes_from(bytes, wh_session_parse(session, bytes)));
	count_held(session);
}

void wh_session_end_input(struct wh_session *session)
{
	set_refusing(session, false);
	free_inbox(session);
}

/* The one packet that each blocked publisher may be left with could keep them all blocked. */
size_t wh_sessions_memory_used(const struct wh_sessions *sessions)
{
	size_t excess =
		sessions->inbox_bytes - WH_MIN(sessions->allowance_bytes, sessions->inbox_bytes);

	return sessions->heap->used_bytes - sessions->reserved_bytes -
	       WH_MIN(excess, sessions->refusing * WH_INBOX_BYTES_SMALL);
}
