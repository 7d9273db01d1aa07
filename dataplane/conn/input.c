/* A connection's input buffer. Input is parsed where the transport received it, and only two things
 * are copied here: the start of a frame that ends in a later packet, and whatever arrives during a
 * pause. The receive window bounds the latter. Once a core's input buffers exceed their allowance,
 * paused connections refuse further input. */
#include "dataplane/conn/private.h"

/* A buffer of this size is kept when it empties, since the next packet may well need it. */
#define INPUT_BYTES_KEPT ((size_t)512)

static struct wh_bytes contents(const struct wh_conn_input *input)
{
	return wh_bytes_of(input->bytes + input->start, input->end - input->start);
}

void wh_conn_table_count_input(struct wh_conn_table *conns, size_t freed_bytes, size_t new_bytes)
{
	conns->input_bytes += new_bytes - freed_bytes;
	conns->is_low_memory = conns->input_bytes > conns->allowance_bytes;
}

/* Frees the input buffer, and puts this one in its place. */
static void replace_input(struct wh_conn *conn, struct wh_conn_input input)
{
	wh_conn_table_count_input(conn->table, conn->input.capacity, input.capacity);
	wh_heap_free(conn->table->heap, conn->input.bytes);
	conn->input = input;
}

void wh_conn_free_input(struct wh_conn *conn)
{
	replace_input(conn, (struct wh_conn_input){ 0 });
}

static void make_room(struct wh_conn *conn, size_t bytes)
{
	size_t kept = wh_conn_input_bytes(conn);
	size_t capacity = WH_MAX(2 * kept + bytes, INPUT_BYTES_KEPT);
	uint8_t *larger = wh_heap_alloc(conn->table->heap, capacity);

	if (kept > 0)
		wh_copy(larger, contents(&conn->input));
	replace_input(conn, (struct wh_conn_input){ larger, .end = kept, .capacity = capacity });
	if (capacity > WH_INPUT_BYTES_SMALL)
		wh_conn_watch_for_stall(conn);
}

static void append_input(struct wh_conn *conn, struct wh_bytes bytes)
{
	struct wh_conn_input *input = &conn->input;

	if (bytes.size == 0 || conn->state == WH_CONN_ENDING)
		return;
	if (input->capacity - input->end < bytes.size) {
		if (wh_heap_is_overfull(conn->table->heap)) {
			conn->end.is_broken = true;
			wh_conn_end(conn, "the broker has no memory left for its input");
			return;
		}
		make_room(conn, bytes.size);
	}
	wh_copy(input->bytes + input->end, bytes);
	input->end += bytes.size;
}

static void parse_buffered(struct wh_conn *conn)
{
	struct wh_conn_input *input = &conn->input;

	input->start += wh_conn_parse(conn, contents(input));
	if (wh_conn_input_bytes(conn) > 0)
		return;
	input->start = input->end = 0;
	if (input->capacity > INPUT_BYTES_KEPT)
		wh_conn_free_input(conn);
}

/* How many more bytes the parser needs to make progress with the buffered input. */
static size_t bytes_missing(const struct wh_conn *conn)
{
	struct wh_bytes kept = contents(&conn->input);

	if (conn->state == WH_CONN_NEW)
		return WH_PROTOCOL_HEADER_BYTES - kept.size;
	if (kept.size < WH_FRAME_HEAD_BYTES)
		return WH_FRAME_HEAD_BYTES - kept.size;
	return (size_t)wh_frame_read_head(kept.data).size + WH_FRAME_OVERHEAD - kept.size;
}

void wh_conn_parse_input(struct wh_conn *conn)
{
	size_t held_before = conn->transport->held_bytes;
	bool refused = conn->transport->refuses_input;

	parse_buffered(conn);
	wh_conn_flow_update_window(conn);
	if (conn->transport->held_bytes < held_before ||
	    (refused && !conn->transport->refuses_input))
		conn->transport->ops->resume(conn->transport);
}

void wh_conn_receive(struct wh_conn *conn, struct wh_bytes bytes)
{
	if (!conn->flow.paused && conn->transport->held_bytes > 0)
		wh_conn_parse_input(conn);
	wh_conn_flow_note_input(conn);
	while (!conn->flow.paused && wh_conn_input_bytes(conn) > 0 && bytes.size > 0) {
		size_t taken = WH_MIN(bytes_missing(conn), bytes.size);

		append_input(conn, wh_bytes_of(bytes.data, taken));
		bytes = wh_bytes_from(bytes, taken);
		parse_buffered(conn);
	}
	append_input(conn, wh_bytes_from(bytes, wh_conn_parse(conn, bytes)));
	wh_conn_flow_update_window(conn);
}

/* Leaves out up to one packet for each connection that refuses input. Those buffers are freed only
 * on unblocking, so counting them could keep the memory alarm raised for ever. */
size_t wh_conn_table_memory_used(const struct wh_conn_table *conns)
{
	size_t excess = conns->input_bytes - WH_MIN(conns->allowance_bytes, conns->input_bytes);

	return conns->heap->used_bytes - conns->reserved_bytes -
	       WH_MIN(excess, conns->refusing * WH_INPUT_BYTES_SMALL);
}
