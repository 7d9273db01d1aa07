#include "dataplane/lcore/direct.h"

struct direct {
	struct wh_transport transport;
	struct wh_direct_conns *directs;
	struct wh_list scheduled_link;
	uint64_t id;
	bool owes_ack, awaits_ack;
	bool peer_closed, conn_closed;
};

static const struct wh_transport_security operator_security = { .is_operator = true };

static void schedule(struct wh_transport *transport)
{
	struct direct *direct = WH_CONTAINER_OF(transport, struct direct, transport);

	wh_list_join(&direct->directs->scheduled, &direct->scheduled_link);
}

static void close_direct(struct wh_transport *transport)
{
	WH_CONTAINER_OF(transport, struct direct, transport)->conn_closed = true;
	schedule(transport);
}

static void abort_direct(struct wh_transport *transport)
{
	wh_sendq_clear(&transport->out);
	close_direct(transport);
}

static struct wh_transport_stats measure(struct wh_transport *transport)
{
	(void)transport;
	return (struct wh_transport_stats){ 0 };
}

static const struct wh_transport_ops ops = { schedule, schedule, close_direct, abort_direct,
					     measure };

void wh_direct_conns_init(struct wh_direct_conns *directs, struct wh_ipc *ipc,
			  const struct wh_transport_handler *handler)
{
	*directs = (struct wh_direct_conns){ ipc, handler };
	wh_list_init(&directs->scheduled);
}

static void open_direct(struct wh_direct_conns *directs, uint64_t id)
{
	struct direct *direct = wh_heap_alloc(directs->ipc->heap, sizeof(*direct));
	struct wh_endpoint loopback = { { 127, 0, 0, 1 } };

	*direct = (struct direct){
		.transport = { &ops, .peer = loopback, .local = loopback,
			       .security = &operator_security },
		.directs = directs,
		.id = id,
	};
	wh_sendq_init(&direct->transport.out, directs->ipc->heap);
	wh_list_init(&direct->scheduled_link);
	wh_idmap_put(&directs->by_id, directs->ipc->heap, id, direct);
	if (!directs->handler->opened(directs->handler->context, &direct->transport))
		close_direct(&direct->transport);
}

void wh_direct_on_msg(struct wh_direct_conns *directs, const struct wh_msg_direct *msg)
{
	struct direct *direct = wh_idmap_get(&directs->by_id, msg->id);

	if (msg->step == WH_DIRECT_OPEN)
		open_direct(directs, msg->id);
	if (direct == NULL)
		return;
	direct->owes_ack |= msg->step == WH_DIRECT_DATA;
	direct->awaits_ack &= msg->step != WH_DIRECT_ACK;
	direct->peer_closed |= msg->step == WH_DIRECT_CLOSE;
	schedule(&direct->transport);
	if (direct->conn_closed)
		return;
	if (msg->step == WH_DIRECT_DATA)
		directs->handler->received(direct->transport.owner, WH_MSG_TAIL(msg));
	else if (msg->step == WH_DIRECT_CLOSE)
		directs->handler->ended(direct->transport.owner, WH_TRANSPORT_BROKEN);
}

static void send_data(struct direct *direct)
{
	struct wh_ipc *ipc = direct->directs->ipc;
	struct wh_bytes bytes = wh_sendq_peek(&direct->transport.out, 0);

	bytes.size = WH_MIN(bytes.size, WH_DIRECT_BYTES);
	WH_SEND_WITH_TAIL(ipc, ipc->mgmt, WH_MSG_DIRECT_OUT, bytes,
			  (struct wh_msg_direct){ direct->id, WH_DIRECT_DATA });
	wh_sendq_drop(&direct->transport.out, bytes.size);
	direct->awaits_ack = true;
	if (direct->transport.wants_sent && !direct->conn_closed)
		direct->directs->handler->sent(direct->transport.owner);
}

static void transmit(struct direct *direct)
{
	struct wh_transport *transport = &direct->transport;
	struct wh_ipc *ipc = direct->directs->ipc;

	if (direct->peer_closed)
		wh_sendq_clear(&transport->out);
	if (direct->owes_ack && !transport->refuses_input &&
	    transport->held_bytes < WH_DIRECT_BYTES) {
		direct->owes_ack = false;
		WH_SEND(ipc, ipc->mgmt, WH_MSG_DIRECT_OUT,
			(struct wh_msg_direct){ direct->id, WH_DIRECT_ACK });
	}
	if (!direct->awaits_ack && wh_sendq_bytes(&transport->out) > 0)
		send_data(direct);
	if (!direct->conn_closed || wh_sendq_bytes(&transport->out) > 0)
		return;
	WH_SEND(ipc, ipc->mgmt, WH_MSG_DIRECT_OUT,
		(struct wh_msg_direct){ direct->id, WH_DIRECT_CLOSE });
	wh_idmap_remove(&direct->directs->by_id, ipc->heap, direct->id);
	wh_heap_free(ipc->heap, direct);
}

void wh_direct_conns_transmit(struct wh_direct_conns *directs)
{
	while (!wh_list_empty(&directs->scheduled))
		transmit(WH_LIST_POP(&directs->scheduled, struct direct, scheduled_link));
}
