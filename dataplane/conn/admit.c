/* When a session has to wait before it makes more work: for an alarm, its tenant's quota, the
 * core's credit, a core that is behind, or just for other sessions to have their turn. */
#include "dataplane/conn/private.h"
#include "dataplane/queue/shard.h"

/* What a session may do in one round, in bytes of credit. That takes under a millisecond. */
#define WORK_PER_ROUND ((int64_t)WH_MIB)

#define EXEMPT_BYTES_MAX WH_MIB

void wh_conn_set_blocked(struct wh_conn *conn, enum wh_block_reason why)
{
	struct wh_ipc *ipc = conn->core->ipc;
	bool blocked = why != WH_NOT_BLOCKED && why != WH_PAUSED;

	if (conn->blocked == blocked)
		return;
	conn->blocked = blocked;
	WH_SEND(ipc, ipc->control, WH_MSG_BLOCKED, (struct wh_msg_blocked){ conn->id, blocked });
	if (conn->tell_blocked && conn->phase == WH_CONN_OPEN)
		wh_conn_send(
			conn, 0,
			&(struct wh_method){
				.id = blocked ? WH_CONNECTION_BLOCKED : WH_CONNECTION_UNBLOCKED,
				.reply_text = wh_text(wh_block_reason_names[why]),
			});
}

/* Returns false, for the caller to return. */
static bool park(struct wh_conn *conn, struct wh_list *waiting, enum wh_block_reason why)
{
	wh_conn_set_blocked(conn, why);
	conn->parked |= WH_PARKED_FOR_ROOM;
	wh_list_remove(&conn->waiting_link);
	wh_list_append(waiting, &conn->waiting_link);
	return false;
}

bool wh_conn_admit_method(struct wh_conn *conn)
{
	struct wh_ipc *ipc = conn->core->ipc;

	return (ipc->congested & wh_bit(ipc->control)) == 0 ||
	       park(conn, &conn->core->held, WH_NOT_BLOCKED);
}

static enum wh_block_reason lack_of(const struct wh_credit *credit, struct wh_cost cost)
{
	if (wh_credit_refuses(credit, (struct wh_cost){ .disk = cost.disk }))
		return WH_BLOCKED_FOR_DISK;
	return wh_credit_refuses(credit, cost) ? WH_BLOCKED_FOR_MEMORY : WH_NOT_BLOCKED;
}

bool wh_conn_admit_copy(struct wh_conn *conn, struct wh_cost cost)
{
	struct wh_conn_table *conns = conn->core;

	if (conn->round != conns->round) {
		conn->round = conns->round;
		conn->work_left = WORK_PER_ROUND;
	}
	if (conns->ipc->congested != 0)
		return park(conn, &conns->held, WH_NOT_BLOCKED);
	if (conn->work_left <= 0)
		return park(conn, &conns->yielded, WH_NOT_BLOCKED);
	return wh_credit_covers(conns->credit, cost) ||
	       park(conn, &conns->starved, lack_of(conns->credit, cost));
}

bool wh_channel_is_unthrottled(struct wh_channel *channel)
{
	return (channel->throttlers | channel->lagging_queues) == 0 ||
	       park(channel->conn, &channel->conn->core->throttled, WH_NOT_BLOCKED);
}

/* What a client has left behind waits as any publish does. But where its input is itself what fills
 * the memory, only to publish it can help. Returns whether it goes on although it is blocked. */
static bool frees_input(const struct wh_conn *conn, enum wh_block_reason why)
{
	return conn->peer_ended && why == WH_BLOCKED_FOR_MEMORY && conn->core->is_low_memory &&
	       conn->inbox.capacity > WH_INBOX_BYTES_SMALL;
}

static bool block(struct wh_conn *conn, enum wh_block_reason why)
{
	struct wh_conn_table *conns = conn->core;

	if (conn->peer_ended && conns->memory_level == WH_MEMORY_EXHAUSTED) {
		wh_conn_end(conn, "it went away while blocked, and memory is exhausted");
		return false;
	}
	return frees_input(conn, why) ||
	       park(conn,
		    conn->tenant->block_reason != WH_NOT_BLOCKED ? &conn->tenant->waiting
								 : &conns->blocked,
		    why);
}

/* Blocked, it could never reach the commit that lets consumers free what it holds. */
static bool admit_to_transaction(struct wh_conn *conn)
{
	struct wh_conn_table *conns = conn->core;

	if (conns->memory_level != WH_MEMORY_EXHAUSTED &&
	    lack_of(conns->credit, WH_LEAST_COST) != WH_BLOCKED_FOR_MEMORY)
		return wh_conn_admit_copy(conn, (struct wh_cost){ WH_LEAST_COST.memory });
	wh_conn_fault(conn, 0,
		      wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
				  "no memory is left for this transaction"));
	return false;
}

/* The operator's client goes away only after it has reported its publish as refused. */
static bool is_operators(const struct wh_conn *conn)
{
	return conn->transport->security != NULL && conn->transport->security->is_operator;
}

/* A session that was parked at one channel could not finish the transaction or the body that
 * another has begun, and would hold that memory for good. So it may publish a little more
 * meanwhile. */
static bool is_exempt(const struct wh_conn *conn)
{
	return (conn->uncommitted_bytes > 0 || conn->staged_bytes > 0) &&
	       conn->exempt_bytes < EXEMPT_BYTES_MAX;
}

static bool admit_for_tenant(struct wh_conn *conn, enum wh_block_reason why)
{
	struct wh_conn_tenant *tenant = conn->tenant;

	if (why != WH_NOT_BLOCKED)
		return is_exempt(conn) || block(conn, why);
	if (tenant->is_limited && !wh_tenant_has_quota(conn->core, tenant))
		return park(conn, &tenant->waiting, WH_NOT_BLOCKED);
	conn->exempt_bytes = 0;
	return true;
}

bool wh_channel_admit_publish(struct wh_channel *channel)
{
	struct wh_conn *conn = channel->conn;

	if (conn->peer_ended && is_operators(conn)) {
		wh_conn_end(conn, "");
		return false;
	}
	if (!wh_list_empty(&channel->uncommitted))
		return admit_to_transaction(conn);
	return admit_for_tenant(conn, wh_block_reason_either(conn->tenant->block_reason,
							     conn->core->block_reason)) &&
	       (channel->transacts || wh_channel_is_unthrottled(channel)) &&
	       wh_conn_admit_copy(conn, WH_LEAST_COST);
}

bool wh_channel_admit_content(struct wh_channel *channel)
{
	struct wh_conn *conn = channel->conn;

	if (!conn->tenant->is_limited || !wh_list_empty(&channel->uncommitted) ||
	    admit_for_tenant(conn, conn->tenant->block_reason))
		return true;
	if (conn->blocked)
		wh_conn_release_grant(conn);
	return false;
}

/* Whatever else it waits for parks it again. */
static void release(struct wh_list *waiting)
{
	wh_conn_unpark(WH_LIST_POP(waiting, struct wh_conn, waiting_link), WH_PARKED_FOR_ROOM);
}

void wh_conn_table_release(struct wh_list *waiting)
{
	while (!wh_list_empty(waiting))
		release(waiting);
}

void wh_conn_table_share_credit(struct wh_conn_table *conns)
{
	struct wh_list waiting;

	conns->has_new_credit = false;
	wh_list_init(&waiting);
	wh_list_splice(&waiting, &conns->starved);
	/* If there is none to be had, all try, and so learn that they are blocked. */
	while (!wh_list_empty(&waiting) && (wh_credit_covers(conns->credit, WH_LEAST_COST) ||
					    wh_credit_refuses(conns->credit, WH_LEAST_COST))) {
		release(&waiting);
		wh_conn_table_attend(conns);
	}
	wh_list_splice(&waiting, &conns->starved);
	wh_list_splice(&conns->starved, &waiting);
}

void wh_conn_on_throttle(struct wh_conn_table *conns, const struct wh_msg_throttle *msg)
{
	unsigned shard = conns->ipc->sender;
	struct wh_channel *channel = wh_idmap_get(&conns->channels, msg->channel);

	if (channel == NULL)
		return;
	if (msg->by_queue)
		channel->lagging_queues += msg->waits ? 1 : -1;
	else if (msg->waits)
		channel->throttlers |= wh_bit(shard);
	else
		channel->throttlers &= ~wh_bit(shard);
	if (!msg->waits)
		wh_conn_unpark(channel->conn, WH_PARKED_FOR_ROOM);
}

void wh_conn_on_memory_level(struct wh_conn_table *conns, const struct wh_msg_memory_level *msg)
{
	bool is_tight = msg->level >= WH_MEMORY_CRITICAL;

	if (is_tight && conns->memory_level < WH_MEMORY_CRITICAL)
		wh_conn_table_return_credit(conns);
	conns->unsent_bytes_low = is_tight ? WH_TIGHT_CREDIT_BYTES : WH_UNSENT_BYTES_LOW;
	conns->reservation_pending = msg->reservation_pending;
	conns->memory_level = msg->level;
	if (msg->block_reason == conns->block_reason)
		return;
	conns->block_reason = msg->block_reason;
	wh_conn_table_release(&conns->blocked);

	/* One that was only held or throttled tries again, and may learn that it is blocked. */
	wh_conn_table_release(&conns->held);
	wh_conn_table_release(&conns->throttled);
}
