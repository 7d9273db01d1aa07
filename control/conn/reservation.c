/* A connection pauses at the header of a large body, until memory is reserved for all of it. */
#include "control/conn/connection.h"

#define RETRY_US (10 * WH_MILLISECOND_US)

static void send_reserved(struct wh_ctrl_conns *conns, struct wh_msg_reserve msg)
{
	WH_SEND(conns->ipc, wh_id_core(msg.conn), WH_MSG_RESERVED, msg);
}

/* Grants or refuses the reservation, or returns false if it has to wait. */
static bool decide(struct wh_ctrl_conn *connection)
{
	struct wh_ctrl_conns *conns = connection->conns;
	struct wh_reservation *reservation = &connection->reservation;
	const struct wh_tenant *tenant =
		connection->vhost != NULL ? &connection->vhost->tenant : NULL;
	enum wh_body_admission outcome =
		wh_admission_admit_body(conns->meta->admission, tenant, &reservation->request);

	if (outcome == WH_BODY_ADMITTED) {
		send_reserved(conns, reservation->request);
	} else if (outcome == WH_BODY_REFUSED) {
		wh_ctrl_conn_failf(connection, WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
				   "no memory is left for this transaction");
	} else if (conns->base->now_us >= reservation->notify_at_us) {
		reservation->notify_at_us = WH_NEVER;
		send_reserved(conns, (struct wh_msg_reserve){ connection->id });
	}
	return outcome != WH_BODY_WAITS;
}

void wh_ctrl_conn_on_reserve(struct wh_ctrl_conns *conns, const struct wh_msg_reserve *msg)
{
	struct wh_ctrl_conn *connection = wh_idmap_get(&conns->connections_by_id, msg->conn);

	connection->reservation.request = *msg;
	connection->reservation.notify_at_us =
		conns->base->now_us + (conns->meta->store != NULL ? WH_ALARM_GRACE_US : 0);
	if (!decide(connection))
		wh_list_append(&conns->reservations, &connection->reservation.link);
}

/* A body that fits does not wait behind a larger one, which may need a consumer to free memory. */
size_t wh_ctrl_retry_reservations(struct wh_ctrl_conns *conns)
{
	struct wh_list *waiting = &conns->reservations;

	if (wh_list_empty(waiting))
		return 0;

	size_t used = wh_budget_used(&conns->base->budget);

	if (used < conns->last_used_bytes || conns->base->now_us >= conns->retried_us + RETRY_US) {
		conns->retried_us = conns->base->now_us;
		WH_LIST_FOR_EACH(link, waiting) {
			if (decide(WH_CONTAINER_OF(link, struct wh_ctrl_conn, reservation.link)))
				wh_list_remove(link);
		}
	}
	conns->last_used_bytes = used;
	return wh_list_empty(waiting)
		       ? 0
		       : WH_LIST_FIRST(waiting, struct wh_reservation, link)->request.bytes;
}
