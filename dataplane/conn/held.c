/* Holds the frames that arrive for a channel while it waits for the answer to a request, so that
 * the connection can go on with its other channels.
 *
 * The frames of all waiting channels stay in the order of their arrival. After each answer they are
 * replayed in that order, skipping the channels that still wait, and ahead of any newer input. A
 * frame that pauses the connection stops the replay there, as it would have stopped the input. */
#include "dataplane/conn/private.h"

/* For a connection's held frames and requests together. */
#define HELD_BYTES_MAX (256 * WH_KIB)

#define RUN_BYTES_MIN ((size_t)256)
#define RUN_BYTES_MAX (16 * WH_KIB) /* unless one frame is larger */

/* Whole frames of one channel that were held one after another. Owner: its connection. */
struct run {
	struct wh_list link;
	size_t start, end, capacity;
	uint16_t number;
	uint8_t bytes[];
};

static struct run *run_at(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct run, link);
}

static struct run *make_run(struct wh_conn *conn, uint16_t number, size_t capacity)
{
	struct run *run = wh_heap_alloc(conn->table->heap, sizeof(*run) + capacity);

	*run = (struct run){ .capacity = capacity, .number = number };
	conn->held.bytes += capacity;
	wh_conn_table_count_input(conn->table, 0, capacity);
	return run;
}

static void free_run(struct wh_conn *conn, struct run *run)
{
	conn->held.bytes -= run->capacity;
	wh_conn_table_count_input(conn->table, run->capacity, 0);
	wh_list_remove(&run->link);
	wh_heap_free(conn->table->heap, run);
}

/* Drops this run and all later ones. */
static void drop_from(struct wh_conn *conn, struct wh_list *link)
{
	const struct wh_list *kept = link->prev;

	while (conn->held.runs.prev != kept)
		free_run(conn, run_at(conn->held.runs.prev));
}

void wh_conn_drop_held(struct wh_conn *conn)
{
	drop_from(conn, conn->held.runs.next);
}

void wh_conn_drop_held_of(struct wh_conn *conn, uint16_t number)
{
	struct wh_list *link = conn->held.runs.next;

	while (link != &conn->held.runs && run_at(link)->number != number)
		link = link->next;
	drop_from(conn, link);
}

/* Held frames count as input, and share the core's allowance for that. */
static bool has_room(const struct wh_conn *conn, size_t bytes)
{
	const struct wh_conn_table *conns = conn->table;
	bool is_ample = conns->input_bytes + bytes <= conns->allowance_bytes;

	return conn->state != WH_CONN_HANDSHAKE &&
	       conn->held.bytes + bytes <= (is_ample ? HELD_BYTES_MAX : WH_HELD_BYTES_ALWAYS);
}

bool wh_conn_may_overtake(const struct wh_conn *conn, struct wh_frame_head head)
{
	if (head.channel == 0)
		return head.type == WH_FRAME_HEARTBEAT;
	return wh_conn_request_of(conn, head.channel) == NULL &&
	       (conn->held.is_replaying ||
		(conn->requests.count < WH_REQUESTS_MAX && has_room(conn, 0)));
}

/* The latest run, if it is of this channel. */
static struct run *open_run(const struct wh_conn *conn, uint16_t number)
{
	const struct wh_list *runs = &conn->held.runs;

	return !wh_list_empty(runs) && run_at(runs->prev)->number == number ? run_at(runs->prev)
									    : NULL;
}

/* The capacity of the run that the frame has to start, or 0 if it fits in the open one. */
static size_t capacity_needed(const struct run *open, size_t frame_bytes)
{
	if (open == NULL)
		return WH_MAX(frame_bytes, RUN_BYTES_MIN);
	return open->capacity - open->end < frame_bytes
		       ? WH_MAX(frame_bytes, WH_MIN(2 * open->capacity, RUN_BYTES_MAX))
		       : 0;
}

size_t wh_conn_hold(struct wh_conn *conn, struct wh_frame_head head, struct wh_bytes input)
{
	size_t frame_bytes = (size_t)head.size + WH_FRAME_OVERHEAD;
	bool is_whole = input.size >= frame_bytes;

	if (conn->held.is_replaying)
		return 0;

	struct run *run = open_run(conn, head.channel);
	size_t capacity = capacity_needed(run, frame_bytes);

	/* A frame with a bad end stays in the input, where the parser will find it. */
	if (wh_conn_request_of(conn, head.channel) == NULL || !has_room(conn, capacity) ||
	    (is_whole && input.data[frame_bytes - 1] != WH_FRAME_END)) {
		wh_conn_pause(&conn->flow, WH_PAUSED_CHANNELS);
		return 0;
	}
	if (!is_whole)
		return 0;
	if (capacity > 0) {
		run = make_run(conn, head.channel, capacity);
		wh_list_append(&conn->held.runs, &run->link);
	}
	wh_copy(run->bytes + run->end, wh_bytes_of(input.data, frame_bytes));
	run->end += frame_bytes;
	return frame_bytes;
}

void wh_conn_replay_header(struct wh_conn_channel *channel, struct wh_bytes payload)
{
	struct wh_conn *conn = channel->conn;
	struct run *run = make_run(conn, channel->number, payload.size + WH_FRAME_OVERHEAD);
	uint8_t *at =
		wh_frame_write_head(run->bytes, WH_FRAME_HEADER, channel->number, payload.size);

	wh_frame_write_end(wh_copy(at, payload));
	run->end = run->capacity;
	wh_list_prepend(&conn->held.runs, &run->link);
	wh_conn_schedule_replay(conn);
}

bool wh_conn_is_overtaking(const struct wh_conn_channel *channel)
{
	const struct wh_list *runs = &channel->conn->held.runs;

	return !wh_list_empty(runs) && run_at(runs->next)->number != channel->number;
}

void wh_conn_schedule_replay(struct wh_conn *conn)
{
	if (wh_list_empty(&conn->held.runs))
		return;
	wh_conn_pause(&conn->flow, WH_PAUSED_REPLAY);
	/* A later publish may have paused the connection, and must not hold these frames up. */
	wh_conn_retry(conn);
}

/* The frames at the front that can send no copy of a message. */
static struct wh_bytes until_content(struct wh_bytes frames)
{
	size_t bytes = 0;

	while (bytes < frames.size) {
		struct wh_frame_head head = wh_frame_read_head(frames.data + bytes);

		if (head.type != WH_FRAME_METHOD || head.size < WH_METHOD_ID_BYTES)
			break;

		uint32_t method = wh_get_be32(frames.data + bytes + WH_FRAME_HEAD_BYTES);

		if (method == WH_BASIC_PUBLISH || method == WH_TX_COMMIT)
			break;
		bytes += head.size + WH_FRAME_OVERHEAD;
	}
	return wh_bytes_of(frames.data, bytes);
}

/* Only one channel at a time may have pending copies, but another's acks and methods pass them,
 * since they may be what frees the memory for those copies. */
static struct wh_bytes replayable(const struct wh_conn *conn, const struct run *run)
{
	const struct wh_conn_channel *sending = wh_conn_sending_channel(conn);
	struct wh_bytes frames = wh_bytes_of(run->bytes + run->start, run->end - run->start);

	if (sending == NULL)
		return frames;
	return sending->number != run->number ? until_content(frames) : wh_text("");
}

/* Returns whether the replay goes on with the next run. It may free this one. */
static bool replay_run(struct wh_conn *conn, struct run *run)
{
	if (wh_conn_request_of(conn, run->number) != NULL)
		return true;
	run->start += wh_conn_parse(conn, replayable(conn, run));

	/* Nothing counts that was sent after an error of the connection. */
	if ((conn->flow.paused & wh_bit(WH_PAUSED_CONTROL)) != 0) {
		drop_from(conn, &run->link);
		return false;
	}

	bool is_done = run->start == run->end;
	bool goes_on =
		!conn->flow.paused && (is_done || wh_conn_request_of(conn, run->number) != NULL);

	if (is_done)
		free_run(conn, run);
	return goes_on;
}

/* An error of the connection waits for the replay, and pending copies are dealt with above. */
static bool may_replay(const struct wh_conn *conn)
{
	uint64_t passed =
		wh_bit(WH_PAUSED_REPLAY) | wh_bit(WH_PAUSED_CONTROL) |
		(wh_list_empty(&conn->pending) ? 0
					       : wh_bit(WH_PAUSED_SENDING) | WH_ADMISSION_PAUSES);

	return conn->state != WH_CONN_ENDING && (conn->flow.paused & ~passed) == 0;
}

void wh_conn_replay(struct wh_conn *conn)
{
	if (!may_replay(conn))
		return;

	/* The input may be in the middle of another channel's body frame. */
	struct wh_conn_parser interrupted = conn->parser;
	uint16_t paused = conn->flow.paused;
	bool is_complete = true;

	conn->parser.in_body_frame = false;
	conn->flow.paused = 0;
	conn->held.is_replaying = true;
	WH_LIST_FOR_EACH(link, &conn->held.runs) {
		if (!replay_run(conn, run_at(link))) {
			is_complete = (conn->flow.paused & wh_bit(WH_PAUSED_CONTROL)) != 0;
			break;
		}
	}
	conn->held.is_replaying = false;
	conn->flow.paused |= paused;
	conn->parser = interrupted;
	if (is_complete)
		wh_conn_resume(conn, WH_PAUSED_REPLAY);
}
