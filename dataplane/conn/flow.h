/* Flow control: every reason for which a connection stops parsing its input.
 *
 * A paused connection keeps what it receives in its input buffer, which closes the TCP window.
 * Deliveries, confirms and heartbeats still go out. Several reasons can hold at once.
 *
 * A connection is "blocked" if its reason is an alarm, a vhost limit or a lack of budget. Only that
 * is reported to the control core and, by connection.blocked, to the client. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/list.h"

struct wh_conn;
struct wh_conn_channel;

/* Reason       Why it pauses                     Where it stops       What resumes it
 * IPC          an IPC ring has overflowed        copy for it [1]      that ring has drained
 * YIELD        its work per iteration is done    publish              the next iteration
 * CREDIT       the core has no budget credit     publish              BUDGET_GRANT
 * THROTTLE     a WAL or a queue is behind        publish on a channel THROTTLE is lifted
 * ALARM        all vhosts are blocked            publish              MEMORY_LEVEL
 * TENANT       vhost blocked or out of quota     publish, header      TENANT, QUOTA_GRANT
 * RESERVATION  a large body needs memory         content header       RESERVED
 * CONTROL      channel 0 waits for control [2]   any frame            RESUME
 * CHANNELS     waiting channels go first [3]     that frame           any answer to a request
 * REPLAY       held frames go first              any frame            the end of their replay
 * UNREAD       too many replies are unread       any frame            the send queue drains
 * SENDING      a publish or commit is part sent  any frame            its last copy is sent
 *
 * [1] Or any method, if it is the ring to the control core.
 * [2] For a method, an error of the connection, or its end. Any other channel waits alone, and its
 *     frames are held meanwhile: see held.c.
 * [3] The frame is for channel 0, starts a very large body, or is beyond the bounds of held.c.
 *
 * Those before CONTROL are admission pauses, set when a check below fails. wh_conn_retry lifts them
 * all, and the repeated check pauses again if it must. wh_conn_resume lifts one of the others. */
enum wh_pause {
	WH_PAUSED_IPC,
	WH_PAUSED_YIELD,
	WH_PAUSED_CREDIT,
	WH_PAUSED_THROTTLE,
	WH_PAUSED_ALARM,
	WH_PAUSED_TENANT,
	WH_PAUSED_RESERVATION,
	WH_PAUSED_CONTROL,
	WH_PAUSED_CHANNELS,
	WH_PAUSED_REPLAY,
	WH_PAUSED_UNREAD,
	WH_PAUSED_SENDING,
};

#define WH_PAUSE_LISTS WH_PAUSED_TENANT /* the reasons before it have a wait list per core */
#define WH_ADMISSION_PAUSES (wh_bit(WH_PAUSED_CONTROL) - 1)

/* Owner: the connection's core. */
struct wh_conn_flow {
	uint16_t paused; /* a bit for each enum wh_pause */
	bool is_blocked;
	bool tell_blocked;  /* the client understands connection.blocked */
	uint64_t iteration; /* the poll iteration that `work_left` is for */
	int64_t work_left;  /* in bytes of credit */
	struct wh_list wait_link;
	size_t reply_bytes;       /* written since the send queue was last short */
	size_t exempt_bytes;      /* published since the vhost last admitted a publish normally */
	uint64_t refused_from_us; /* when the transport began to refuse input; 0 once more came */
	uint64_t resends_by_us;   /* until then, the client may still be waiting to retransmit */
};

static inline void wh_conn_pause(struct wh_conn_flow *flow, enum wh_pause reason)
{
	flow->paused |= wh_bit(reason);
}

static inline bool wh_conn_may_send_pending(const struct wh_conn_flow *flow)
{
	return (flow->paused & (wh_bit(WH_PAUSED_SENDING) | WH_ADMISSION_PAUSES)) ==
	       wh_bit(WH_PAUSED_SENDING);
}

void wh_conn_resume(struct wh_conn *conn, enum wh_pause reason);
void wh_conn_retry(struct wh_conn *conn);
void wh_conn_retry_all(struct wh_list *waiting);

/* Each check returns whether the work may go ahead. If not, it has paused or ended the connection.
 * They guard, in this order: basic.publish, its content header, one copy for those shards, a
 * publish on a throttled channel, and any other method. */
bool wh_conn_flow_check_publish(struct wh_conn_channel *channel);
bool wh_conn_flow_check_content(struct wh_conn_channel *channel, struct wh_bytes header);
bool wh_conn_flow_check_copy(struct wh_conn *conn, struct wh_cost cost, uint64_t shards);
bool wh_conn_flow_check_throttle(struct wh_conn_channel *channel);
bool wh_conn_flow_check_method(struct wh_conn *conn);

/* Counts bytes written in reply to the client, and pauses if too many are unread. */
void wh_conn_count_reply(struct wh_conn *conn, size_t bytes);

/* Continues whatever a pause has held up, as far as the remaining reasons allow. */
void wh_conn_flow_continue(struct wh_conn *conn);

/* These tell the transport how much input a pause holds back, and whether to refuse more. */
void wh_conn_flow_update_window(struct wh_conn *conn);
void wh_conn_flow_refuse_input(struct wh_conn *conn, bool refuses);

/* Call it whenever input arrives. */
void wh_conn_flow_note_input(struct wh_conn *conn);

/* Whether our own flow control explains a missed heartbeat, or a body that makes no progress. */
bool wh_conn_flow_excuses_silence(const struct wh_conn *conn);
bool wh_conn_flow_excuses_stall(const struct wh_conn *conn);
