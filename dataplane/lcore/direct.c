/* A transport over IPC, which gives the management thread AMQP connections of its own. */
#include "dataplane/lcore/lcore.h"

/* One direct connection. Owner: its data core. */
struct direct {
	struct wh_transport transport;
	struct wh_lcore *core;
	struct wh_list scheduled_link;
	uint64_t id;
	bool owes_ack, awaits_ack; /* each side has one DATA in flight at most */
	bool peer_closed, conn_closed;
};

static const struct wh_transport_security operator_security = { .is_operator = true };

static void schedule(struct wh_transport *transport)
{
	struct direct *direct = WH_CONTAINER_OF(transport, struct direct, transport);

	wh_list_join(&direct->core->scheduled_directs, &direct->scheduled_link);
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

static void open_direct(struct wh_lcore *core, uint64_t id)
{
	struct direct *direct = wh_heap_alloc(core->ipc->heap, sizeof(*direct));
	struct wh_endpoint loopback = { { 127, 0, 0, 1 } };

	*direct = (struct direct){
		.transport = { &ops, .peer = loopback, .local = loopback,
			       .security = &operator_security },
		.core = core,
		.id = id,
	};
	wh_sendq_init(&direct->transport.out, core->ipc->heap);
	wh_list_init(&direct->scheduled_link);
	wh_idmap_put(&core->directs, core->ipc->heap, id, direct);
	if (!core->conns.handler.opened(core->conns.handler.context, &direct->transport))
		close_direct(&direct->transport);
}

void wh_direct_on_msg(struct wh_lcore *core, const struct wh_msg_direct *msg)
{
	struct direct *direct = wh_idmap_get(&core->directs, msg->id);

	if (msg->step == WH_DIRECT_OPEN)
		open_direct(core, msg->id);
	if (direct == NULL)
		return;
	direct->owes_ack |= msg->step == WH_DIRECT_DATA;
	direct->awaits_ack &= msg->step != WH_DIRECT_ACK;
	direct->peer_closed |= msg->step == WH_DIRECT_CLOSE;
	schedule(&direct->transport);
	if (direct->conn_closed)
		return;
	if (msg->step == WH_DIRECT_DATA)
		core->conns.handler.received(direct->transport.owner, WH_MSG_TAIL(msg));
	else if (msg->step == WH_DIRECT_CLOSE)
		core->conns.handler.ended(direct->transport.owner, WH_TRANSPORT_BROKEN);
}

static void transmit(struct direct *direct)
{
	struct wh_transport *transport = &direct->transport;
	struct wh_ipc *ipc = direct->core->ipc;

	if (direct->peer_closed)
		wh_sendq_clear(&transport->out);
	if (direct->owes_ack && !transport->refuses_input &&
	    transport->held_bytes < WH_DIRECT_BYTES) {
		direct->owes_ack = false;
		WH_SEND(ipc, ipc->mgmt, WH_MSG_DIRECT_OUT,
			(struct wh_msg_direct){ direct->id, WH_DIRECT_ACK });
	}
	if (!direct->awaits_ack && wh_sendq_bytes(&transport->out) > 0) {
		struct wh_bytes bytes = wh_sendq_peek(&transport->out, 0);

		bytes.size = WH_MIN(bytes.size, WH_DIRECT_BYTES);
		WH_SEND_WITH_TAIL(ipc, ipc->mgmt, WH_MSG_DIRECT_OUT, bytes,
				  (struct wh_msg_direct){ direct->id, WH_DIRECT_DATA });
		wh_sendq_drop(&transport->out, bytes.size);
		direct->awaits_ack = true;
		if (transport->wants_sent && !direct->conn_closed)
			direct->core->conns.handler.sent(transport->owner);
	}
	if (!direct->conn_closed || wh_sendq_bytes(&transport->out) > 0)
		return;
	WH_SEND(ipc, ipc->mgmt, WH_MSG_DIRECT_OUT,
		(struct wh_msg_direct){ direct->id, WH_DIRECT_CLOSE });
	wh_idmap_remove(&direct->core->directs, ipc->heap, direct->id);
	wh_heap_free(ipc->heap, direct);
}

void wh_direct_transmit_all(struct wh_lcore *core)
{
	while (!wh_list_empty(&core->scheduled_directs))
		transmit(WH_LIST_POP(&core->scheduled_directs, struct direct, scheduled_link));
}
