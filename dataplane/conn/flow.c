/* Decides when a connection pauses and resumes. flow.h lists the reasons. */
#include "dataplane/conn/private.h"

/* The work of one connection in one iteration, in bytes of credit. It takes under a millisecond. */
#define WORK_PER_ITERATION ((int64_t)WH_MIB)

#define EXEMPT_BYTES_MAX WH_MIB
#define UNREAD_REPLY_BYTES_MAX (4 * WH_MIB)

/* The client sends refused input again at its next TCP timeout. Timeouts double, up to 120 s on
 * Linux, so the second retransmission can take three times as long as the refusal lasted. */
#define RESEND_WAIT_FACTOR 3
#define RESEND_WAIT_US_MAX (240 * WH_SECOND_US)

void wh_conn_resume(struct wh_conn *conn, enum wh_pause reason)
{
	conn->flow.paused &= ~wh_bit(reason);
	wh_conn_schedule(conn);
}

void wh_conn_retry(struct wh_conn *conn)
{
	conn->flow.paused &= ~WH_ADMISSION_PAUSES;
	wh_conn_schedule(conn);
}

void wh_conn_retry_all(struct wh_list *waiting)
{
	while (!wh_list_empty(waiting))
		wh_conn_retry(WH_LIST_POP(waiting, struct wh_conn, flow.wait_link));
}

static void set_blocked(struct wh_conn *conn, enum wh_block_reason why)
{
	struct wh_ipc *ipc = conn->table->ipc;
	bool blocked = why != WH_NOT_BLOCKED && why != WH_BLOCKED_SILENTLY;

	if (conn->flow.is_blocked == blocked)
		return;
	conn->flow.is_blocked = blocked;
	WH_SEND(ipc, ipc->control, WH_MSG_BLOCKED, (struct wh_msg_blocked){ conn->id, blocked });
	if (conn->flow.tell_blocked && conn->state == WH_CONN_OPEN)
		wh_conn_send(
			conn, 0,
			&(struct wh_method){
				.id = blocked ? WH_CONNECTION_BLOCKED : WH_CONNECTION_UNBLOCKED,
				.reply_text = wh_text(wh_block_reason_names[why]),
			});
}

/* Pauses the connection in the reason's wait list. Returns false, for the check to return. */
static bool wait_for(struct wh_conn *conn, enum wh_pause reason, enum wh_block_reason why)
{
	set_blocked(conn, why);
	wh_conn_pause(&conn->flow, reason);
	wh_list_remove(&conn->flow.wait_link);
	wh_list_append(reason == WH_PAUSED_TENANT ? &conn->tenant->waiting
						  : &conn->table->waiting[reason],
		       &conn->flow.wait_link);
	return false;
}

/* Checks the rings to the control core and to these shards. */
static bool check_rings(struct wh_conn *conn, uint64_t shards)
{
	struct wh_conn_table *conns = conn->table;
	uint64_t congested = conns->ipc->congested & (shards | wh_bit(conns->ipc->control));

	conns->awaited_rings |= congested;
	return congested == 0 || wait_for(conn, WH_PAUSED_IPC, WH_NOT_BLOCKED);
}

static bool has_ring_drained(const struct wh_conn_table *conns)
{
	return (conns->awaited_rings & ~conns->ipc->congested) != 0;
}

/* No shortage may stop acks, which free memory. So only the control core's own ring counts. */
bool wh_conn_flow_check_method(struct wh_conn *conn)
{
	return check_rings(conn, 0);
}

static enum wh_block_reason shortage_of(const struct wh_credit *credit, struct wh_cost cost)
{
	if (wh_credit_refuses(credit, (struct wh_cost){ .disk = cost.disk }))
		return WH_BLOCKED_FOR_DISK;
	return wh_credit_refuses(credit, cost) ? WH_BLOCKED_FOR_MEMORY : WH_NOT_BLOCKED;
}

bool wh_conn_flow_check_copy(struct wh_conn *conn, struct wh_cost cost, uint64_t shards)
{
	struct wh_conn_table *conns = conn->table;

	if (conn->flow.iteration != conns->iteration) {
		conn->flow.iteration = conns->iteration;
		conn->flow.work_left = WORK_PER_ITERATION;
	}
	if (!check_rings(conn, shards))
		return false;
	if (conn->flow.work_left <= 0)
		return wait_for(conn, WH_PAUSED_YIELD, WH_NOT_BLOCKED);
	return wh_credit_covers(conns->credit, cost) ||
	       wait_for(conn, WH_PAUSED_CREDIT, shortage_of(conns->credit, cost));
}

bool wh_conn_flow_check_throttle(struct wh_conn_channel *channel)
{
	return (channel->throttling_shards | channel->throttling_queues) == 0 ||
	       wait_for(channel->conn, WH_PAUSED_THROTTLE, WH_NOT_BLOCKED);
}

/* Returns whether the publish may go ahead in spite of the block. The input of a client that has
 * disconnected waits like any other, unless input buffers are what fills the memory: only
 * publishing their contents can free them. */
static bool block(struct wh_conn *conn, enum wh_block_reason why)
{
	bool is_peer_gone = conn->end.is_peer_gone;
	bool by_tenant = conn->tenant->block_reason != WH_NOT_BLOCKED;

	if (is_peer_gone && conn->table->memory_level == WH_MEMORY_EXHAUSTED) {
		wh_conn_end(conn, "it went away while blocked, and memory is exhausted");
		return false;
	}
	if (is_peer_gone && why == WH_BLOCKED_FOR_MEMORY && conn->table->is_low_memory &&
	    conn->input.capacity + conn->held.bytes > WH_INPUT_BYTES_SMALL)
		return true;
	return wait_for(conn, by_tenant ? WH_PAUSED_TENANT : WH_PAUSED_ALARM, why);
}

/* An open transaction is never blocked, because it could then not reach the commit that lets
 * consumers free its memory. It fails when no memory is left. */
static bool check_tx(struct wh_conn *conn)
{
	if (conn->table->memory_level != WH_MEMORY_EXHAUSTED &&
	    shortage_of(conn->table->credit, WH_COST_MIN) != WH_BLOCKED_FOR_MEMORY)
		return wh_conn_flow_check_copy(conn, (struct wh_cost){ WH_COST_MIN.memory }, 0);
	wh_conn_raise(conn, 0,
		      wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
				  "no memory is left for this transaction"));
	return false;
}

/* Pausing at one channel's publish would keep another channel from finishing its transaction or
 * its body, and so from ever freeing that memory. Such a connection may publish a little more. */
static bool is_exempt(const struct wh_conn *conn)
{
	return (conn->uncommitted_bytes > 0 || conn->bodies.bytes > 0) &&
	       conn->flow.exempt_bytes < EXEMPT_BYTES_MAX;
}

static bool check_tenant(struct wh_conn *conn, enum wh_block_reason why)
{
	if (why != WH_NOT_BLOCKED)
		return is_exempt(conn) || block(conn, why);
	if (conn->tenant->is_limited && !wh_conn_tenant_has_quota(conn->table, conn->tenant))
		return wait_for(conn, WH_PAUSED_TENANT, WH_NOT_BLOCKED);
	conn->flow.exempt_bytes = 0;
	return true;
}

bool wh_conn_flow_check_publish(struct wh_conn_channel *channel)
{
	struct wh_conn *conn = channel->conn;

	/* A direct connection disconnects early only after its tool has reported the publish as
	 * refused, so that publish must not take effect. */
	if (conn->end.is_peer_gone && wh_conn_is_direct(conn)) {
		wh_conn_end(conn, "");
		return false;
	}
	if (!wh_list_empty(&channel->uncommitted))
		return check_tx(conn);
	return check_tenant(conn, wh_block_reason_merge(conn->tenant->block_reason,
							conn->table->block_reason)) &&
	       (channel->is_tx || wh_conn_flow_check_throttle(channel)) &&
	       wh_conn_flow_check_copy(conn, WH_COST_MIN, 0);
}

static bool wait_for_channels(struct wh_conn *conn)
{
	wh_conn_release_reservation(conn);
	wh_conn_pause(&conn->flow, WH_PAUSED_CHANNELS);
	return false;
}

/* Everything that the client sent has arrived already, so the body may never be finished. */
static bool check_last_body(struct wh_conn *conn, uint64_t body_bytes)
{
	if (body_bytes <= wh_conn_input_bytes(conn) + conn->held.bytes)
		return true;
	if (conn->requests.count > 0)
		return wait_for_channels(conn);
	wh_conn_end(conn, "the client went away in the middle of a message");
	return false;
}

static bool check_reservation(struct wh_conn_channel *channel, struct wh_bytes header)
{
	struct wh_conn *conn = channel->conn;
	struct wh_conn_table *conns = conn->table;
	uint64_t body_bytes = wh_get_be64(header.data + 4), bytes = body_bytes + header.size;

	/* A body over a limit passes, because it will be refused and need not wait for that. */
	if (body_bytes > conns->limits.body_bytes_max ||
	    conn->bodies.bytes > conns->limits.body_bytes_max)
		return true;

	bool needs_reservation = wh_conn_needs_reservation(conn, bytes);

	/* Held publishes may be replayed in the middle of this body, and must find room then. */
	if ((needs_reservation || conn->bodies.bytes + bytes > conns->limits.body_bytes_max) &&
	    wh_conn_is_overtaking(channel))
		return wait_for_channels(conn);
	if (conn->bodies.granted_bytes >= bytes || !needs_reservation)
		return true;
	if (conn->end.is_peer_gone)
		return check_last_body(conn, body_bytes);
	wh_conn_release_reservation(conn);
	if (!conn->bodies.is_reserving)
		WH_SEND(conns->ipc, conns->ipc->control, WH_MSG_RESERVE,
			(struct wh_msg_reserve){ conn->id, bytes, conn->uncommitted_bytes > 0 });
	conn->bodies.is_reserving = true;
	wh_conn_pause(&conn->flow, WH_PAUSED_RESERVATION);
	return false;
}

bool wh_conn_flow_check_content(struct wh_conn_channel *channel, struct wh_bytes header)
{
	struct wh_conn *conn = channel->conn;

	/* Other connections may have used up the vhost's quota since the basic.publish. */
	if (!conn->tenant->is_limited || !wh_list_empty(&channel->uncommitted) ||
	    check_tenant(conn, conn->tenant->block_reason))
		return check_reservation(channel, header);
	if (conn->flow.is_blocked)
		wh_conn_release_reservation(conn);
	return false;
}

void wh_conn_count_reply(struct wh_conn *conn, size_t bytes)
{
	const struct wh_conn_table *conns = conn->table;
	size_t limit = conns->memory_level == WH_MEMORY_OK
			       ? WH_MIN(conns->allowance_bytes, UNREAD_REPLY_BYTES_MAX)
			       : conns->unsent_bytes_low;

	conn->flow.reply_bytes += bytes;
	if (conn->flow.reply_bytes > limit && !conn->end.is_broken)
		wh_conn_pause(&conn->flow, WH_PAUSED_UNREAD);
	wh_conn_schedule(conn);
}

void wh_conn_flow_continue(struct wh_conn *conn)
{
	struct wh_conn_flow *flow = &conn->flow;

	if (wh_transport_unsent_bytes(conn->transport) < conn->table->unsent_bytes_low) {
		flow->reply_bytes = 0;
		wh_conn_resume(conn, WH_PAUSED_UNREAD);
		wh_conn_grant_consumer_credit(conn);
	}
	if (wh_conn_may_send_pending(flow))
		wh_conn_send_pending(conn);
	if ((flow->paused & wh_bit(WH_PAUSED_REPLAY)) != 0)
		wh_conn_replay(conn);
	if (!flow->paused && conn->transport->held_bytes > 0)
		wh_conn_parse_input(conn);
	if ((flow->paused & WH_ADMISSION_PAUSES) == 0 && !conn->bodies.is_reserving)
		set_blocked(conn, WH_NOT_BLOCKED);
	if (!flow->paused)
		wh_conn_release_reservation(conn);
}

void wh_conn_table_start_iteration(struct wh_conn_table *conns)
{
	conns->iteration++;
	wh_conn_retry_all(&conns->waiting[WH_PAUSED_YIELD]);
}

/* Retries one connection at a time while the credit lasts, so that all are served in rotation. If
 * no credit can be had, all retry, and so learn that they are blocked. */
static void share_credit(struct wh_conn_table *conns)
{
	struct wh_list *starved = &conns->waiting[WH_PAUSED_CREDIT], untried;

	conns->has_new_credit = false;
	wh_list_init(&untried);
	wh_list_splice(&untried, starved);
	while (!wh_list_empty(&untried) && (wh_credit_covers(conns->credit, WH_COST_MIN) ||
					    wh_credit_refuses(conns->credit, WH_COST_MIN))) {
		wh_conn_retry(WH_LIST_POP(&untried, struct wh_conn, flow.wait_link));
		wh_conn_table_run_scheduled(conns);
	}
	wh_list_splice(&untried, starved);
	wh_list_splice(starved, &untried);
}

void wh_conn_table_finish_iteration(struct wh_conn_table *conns)
{
	if (conns->has_new_credit)
		share_credit(conns);
	if (has_ring_drained(conns)) {
		conns->awaited_rings = 0;
		wh_conn_retry_all(&conns->waiting[WH_PAUSED_IPC]);
	}
	wh_conn_table_run_scheduled(conns);
}

bool wh_conn_table_busy(const struct wh_conn_table *conns)
{
	return !wh_list_empty(&conns->scheduled) ||
	       !wh_list_empty(&conns->waiting[WH_PAUSED_YIELD]) || has_ring_drained(conns);
}

void wh_conn_on_reserved(struct wh_conn_table *conns, const struct wh_msg_reserve *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);

	if (conn == NULL) {
		wh_credit_release(conns->credit, (struct wh_cost){ (int64_t)msg->bytes });
		return;
	}
	set_blocked(conn, msg->bytes == 0 ? WH_BLOCKED_FOR_MEMORY : WH_NOT_BLOCKED);
	if (msg->bytes == 0)
		return;
	conn->bodies.is_reserving = false;
	conn->bodies.granted_bytes = msg->bytes;
	wh_conn_retry(conn);
}

void wh_conn_on_throttle(struct wh_conn_table *conns, const struct wh_msg_throttle *msg)
{
	struct wh_conn_channel *channel = wh_idmap_get(&conns->channels, msg->channel);

	if (channel == NULL)
		return;
	if (msg->by_queue)
		channel->throttling_queues += msg->waits ? 1 : -1;
	else if (msg->waits)
		channel->throttling_shards |= wh_bit(conns->ipc->sender);
	else
		channel->throttling_shards &= ~wh_bit(conns->ipc->sender);
	if (!msg->waits)
		wh_conn_retry(channel->conn);
}

void wh_conn_on_memory_level(struct wh_conn_table *conns, const struct wh_msg_memory_level *msg)
{
	bool is_critical = msg->level >= WH_MEMORY_CRITICAL;

	if (is_critical && conns->memory_level < WH_MEMORY_CRITICAL)
		wh_conn_table_return_consumer_credit(conns);
	conns->unsent_bytes_low = is_critical ? WH_CRITICAL_CREDIT_BYTES : WH_UNSENT_BYTES_LOW;
	conns->reservation_pending = msg->reservation_pending;
	conns->memory_level = msg->level;
	if (msg->block_reason == conns->block_reason)
		return;
	conns->block_reason = msg->block_reason;
	wh_conn_retry_all(&conns->waiting[WH_PAUSED_ALARM]);

	/* These retry too, so that their clients are told if they are now blocked. */
	wh_conn_retry_all(&conns->waiting[WH_PAUSED_IPC]);
	wh_conn_retry_all(&conns->waiting[WH_PAUSED_THROTTLE]);
}

void wh_conn_flow_refuse_input(struct wh_conn *conn, bool refuses)
{
	struct wh_conn_flow *flow = &conn->flow;
	uint64_t now_us = conn->table->now_us;

	if (refuses == conn->transport->refuses_input)
		return;
	conn->table->refusing += refuses - conn->transport->refuses_input;
	conn->transport->refuses_input = refuses;
	if (!refuses)
		flow->resends_by_us =
			now_us + WH_MIN(RESEND_WAIT_FACTOR * (now_us - flow->refused_from_us),
					RESEND_WAIT_US_MAX);
	else if (flow->refused_from_us == 0)
		flow->refused_from_us = now_us;
}

/* Once a client has retransmitted what was refused, it is excused for one more stall interval. */
void wh_conn_flow_note_input(struct wh_conn *conn)
{
	if (conn->flow.refused_from_us == 0 || conn->transport->refuses_input)
		return;
	conn->flow.refused_from_us = 0;
	conn->flow.resends_by_us =
		WH_MIN(conn->flow.resends_by_us, conn->table->now_us + WH_STALL_CHECK_US);
}

void wh_conn_flow_update_window(struct wh_conn *conn)
{
	conn->transport->held_bytes = conn->flow.paused ? wh_conn_input_bytes(conn) : 0;
	wh_conn_flow_refuse_input(conn, conn->transport->held_bytes > WH_HELD_BYTES_ALWAYS &&
						conn->table->is_low_memory);
}

static bool awaits_resend(const struct wh_conn *conn)
{
	return conn->table->now_us < conn->flow.resends_by_us;
}

/* A replay that is due adds nothing to the reason for which it has to wait. */
static uint64_t pauses_of(const struct wh_conn *conn)
{
	return conn->flow.paused & ~wh_bit(WH_PAUSED_REPLAY);
}

/* A paused connection's window may be closed, so silence proves nothing. There are two exceptions:
 * a client that has stopped reading too, and a wait for the control core with the window open. */
bool wh_conn_flow_excuses_silence(const struct wh_conn *conn)
{
	uint64_t for_control = wh_bit(WH_PAUSED_CONTROL) | wh_bit(WH_PAUSED_CHANNELS);

	if (pauses_of(conn) == wh_bit(WH_PAUSED_UNREAD))
		return conn->transport->out.front != conn->heartbeat.sent_at_tick;
	if ((pauses_of(conn) & ~for_control) == 0 &&
	    conn->transport->held_bytes <= WH_HELD_BYTES_ALWAYS)
		return awaits_resend(conn);
	return conn->flow.paused != 0 || awaits_resend(conn);
}

/* A paused connection does not count as stalled, unless its client has stopped reading, or it holds
 * one memory reservation and is waiting for another. */
bool wh_conn_flow_excuses_stall(const struct wh_conn *conn)
{
	if (!conn->flow.paused)
		return awaits_resend(conn);
	return pauses_of(conn) != wh_bit(WH_PAUSED_UNREAD) &&
	       !(conn->bodies.is_reserving && conn->bodies.reserved_bytes > 0);
}
