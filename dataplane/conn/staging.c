/* Memory for bodies that are still arriving. A core stages a few small ones on its own account. For
 * any other it asks control for a reservation first, so that a body that has begun can be finished
 * within the budget. And a client that sits on such memory while it is wanted is closed. */
#include "dataplane/conn/private.h"

/* Between sweeps it has to send the greater of these two. */
#define PROGRESS_BYTES_MIN (4 * WH_KIB)
#define PROGRESS_SHARE 64

#define NOT_SWEPT UINT64_MAX

static bool needs_reservation(const struct wh_conn *conn, size_t bytes)
{
	const struct wh_conn_table *conns = conn->core;

	return (conn->staged_bytes > 0 || bytes > WH_SMALL_CONTENT_MAX) &&
	       conns->staged_bytes + bytes > conns->allowance_bytes;
}

static void release(struct wh_conn_table *conns, size_t bytes)
{
	wh_credit_release(conns->credit, (struct wh_cost){ (int64_t)bytes });
}

void wh_conn_release_grant(struct wh_conn *conn)
{
	release(conn->core, conn->granted_bytes);
	conn->granted_bytes = 0;
}

bool wh_channel_may_stage(struct wh_channel *channel, struct wh_bytes header)
{
	struct wh_conn *conn = channel->conn;
	struct wh_conn_table *conns = conn->core;
	uint64_t body_bytes = wh_load_be64(header.data + 4), bytes = body_bytes + header.size;

	/* What is over a limit is refused without a wait. */
	if (body_bytes > conns->limits.body_bytes_max ||
	    conn->staged_bytes > conns->limits.body_bytes_max || conn->granted_bytes >= bytes ||
	    !needs_reservation(conn, bytes))
		return true;
	if (conn->peer_ended) {
		/* All that it will ever send is in memory already. */
		if (body_bytes > conn->inbox.end - conn->inbox.start)
			wh_conn_end(conn, "the client went away in the middle of a message");
		return !conn->parked;
	}
	wh_conn_release_grant(conn);
	if (!conn->reserving)
		WH_SEND(conns->ipc, conns->ipc->control, WH_MSG_RESERVE,
			(struct wh_msg_reserve){ conn->id, bytes, conn->uncommitted_bytes > 0 });
	conn->reserving = true;
	conn->parked |= WH_PARKED_FOR_ROOM;
	return false;
}

void wh_conn_on_reserved(struct wh_conn_table *conns, const struct wh_msg_reserve *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);

	if (conn == NULL) {
		release(conns, msg->bytes);
		return;
	}
	wh_conn_set_blocked(conn, msg->bytes == 0 ? WH_BLOCKED_FOR_MEMORY : WH_NOT_BLOCKED);
	if (msg->bytes == 0)
		return;
	conn->reserving = false;
	conn->granted_bytes = msg->bytes;
	wh_conn_unpark(conn, WH_PARKED_FOR_ROOM);
}

void wh_channel_count_staged(struct wh_channel *channel, size_t bytes)
{
	struct wh_conn *conn = channel->conn;

	channel->staged_bytes = bytes;
	channel->is_reserved = conn->granted_bytes >= bytes;
	conn->staged_bytes += bytes;
	if (channel->is_reserved) {
		conn->granted_bytes -= bytes;
		conn->reserved_bytes += bytes;
		conn->core->reserved_bytes += bytes;
	} else {
		conn->core->staged_bytes += bytes;
	}
	if (conn->staged_bytes > WH_INBOX_BYTES_SMALL)
		wh_conn_note_holding(conn);
}

void wh_channel_uncount_staged(struct wh_channel *channel)
{
	struct wh_conn *conn = channel->conn;
	size_t bytes = channel->staged_bytes;

	channel->staged_bytes = 0;
	conn->staged_bytes -= bytes;
	conn->received_at_sweep = conn->staged_bytes > 0 ? conn->received_at_sweep : NOT_SWEPT;
	if (channel->is_reserved) {
		conn->reserved_bytes -= bytes;
		conn->core->reserved_bytes -= bytes;
		release(conn->core, bytes);
	} else {
		conn->core->staged_bytes -= bytes;
	}
}

void wh_conn_note_holding(struct wh_conn *conn)
{
	struct wh_conn_table *conns = conn->core;

	if (wh_list_linked(&conn->holder_link))
		return;
	conn->received_at_sweep = NOT_SWEPT;
	wh_list_append(&conns->holders, &conn->holder_link);
	if (!wh_timer_running(&conns->sweep))
		wh_timer_set(conns->wheel, &conns->sweep, conns->now_us + WH_SWEEP_US);
}

/* The wait of one that is parked is our doing, unless it waits for more than it already sits on. */
static bool is_excused(const struct wh_conn *conn)
{
	if (!conn->parked)
		return wh_conn_awaits_resend(conn);
	return conn->parked != WH_PARKED_FOR_READER &&
	       !(conn->reserving && conn->reserved_bytes > 0);
}

static bool is_stalled(const struct wh_conn *conn, size_t held_bytes)
{
	return held_bytes > WH_INBOX_BYTES_SMALL && conn->received_at_sweep != NOT_SWEPT &&
	       !is_excused(conn) &&
	       conn->received_bytes - conn->received_at_sweep <
		       WH_MAX(PROGRESS_BYTES_MIN, held_bytes / PROGRESS_SHARE);
}

static void sweep(struct wh_conn *conn)
{
	struct wh_conn_table *conns = conn->core;
	size_t held_bytes = conn->staged_bytes + (conn->inbox.end - conn->inbox.start);
	bool reservation_pending =
		conns->reservation_pending || conns->memory_level != WH_MEMORY_OK;

	if (conn->staged_bytes + conn->inbox.capacity <= WH_INBOX_BYTES_SMALL) {
		wh_list_remove(&conn->holder_link);
	} else if (reservation_pending && conn->phase == WH_CONN_OPEN &&
		   is_stalled(conn, held_bytes)) {
		wh_conn_lose_framing(
			conn,
			wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
				    "an unfinished message holds %zu bytes while memory is short",
				    held_bytes));
	}
	conn->received_at_sweep = is_excused(conn) ? NOT_SWEPT : conn->received_bytes;
}

void wh_conn_table_on_sweep(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_conn_table *conns = WH_CONTAINER_OF(timer, struct wh_conn_table, sweep);

	WH_LIST_FOR_EACH(link, &conns->holders)
		sweep(WH_CONTAINER_OF(link, struct wh_conn, holder_link));
	if (!wh_list_empty(&conns->holders))
		wh_timer_set(conns->wheel, timer, now_us + WH_SWEEP_US);
}
