#include "dataplane/lcore/direct.h"

struct link {
	struct wh_transport transport;
	struct wh_direct_conns *links;
	struct wh_list touched_link;
	uint64_t id;
	bool owes_taken, awaits_taken;
	bool peer_closed, conn_closed;
};

static const struct wh_transport_security operator_security = { .is_operator = true };

static void touch(struct wh_transport *transport)
{
	struct link *link = WH_CONTAINER_OF(transport, struct link, transport);

	wh_list_join(&link->links->touched, &link->touched_link);
}

static void close_link(struct wh_transport *transport)
{
	WH_CONTAINER_OF(transport, struct link, transport)->conn_closed = true;
	touch(transport);
}

static void abort_link(struct wh_transport *transport)
{
	wh_sendq_clear(&transport->out);
	close_link(transport);
}

static struct wh_transport_stats measure(struct wh_transport *transport)
{
	(void)transport;
	return (struct wh_transport_stats){ 0 };
}

static const struct wh_transport_ops ops = { touch, touch, close_link, abort_link, measure };

void wh_direct_conns_init(struct wh_direct_conns *links, struct wh_ipc *ipc,
			  const struct wh_transport_handler *handler)
{
	*links = (struct wh_direct_conns){ ipc, handler };
	wh_list_init(&links->touched);
}

static void open_link(struct wh_direct_conns *links, uint64_t id)
{
	struct link *link = wh_heap_alloc(links->ipc->heap, sizeof(*link));
	struct wh_endpoint loopback = { { 127, 0, 0, 1 } };

	*link = (struct link){
		.transport = { &ops, .peer = loopback, .local = loopback,
			       .security = &operator_security },
		.links = links,
		.id = id,
	};
	wh_sendq_init(&link->transport.out, links->ipc->heap);
	wh_list_init(&link->touched_link);
	wh_idmap_put(&links->by_id, links->ipc->heap, id, link);
	if (!links->handler->opened(links->handler->context, &link->transport))
		close_link(&link->transport);
}

void wh_direct_on_msg(struct wh_direct_conns *links, const struct wh_msg_direct *msg)
{
	struct link *link = wh_idmap_get(&links->by_id, msg->link);

	if (msg->step == WH_DIRECT_OPEN)
		open_link(links, msg->link);
	if (link == NULL)
		return;
	link->owes_taken |= msg->step == WH_DIRECT_DATA;
	link->awaits_taken &= msg->step != WH_DIRECT_ACK;
	link->peer_closed |= msg->step == WH_DIRECT_CLOSE;
	touch(&link->transport);
	if (link->conn_closed)
		return;
	if (msg->step == WH_DIRECT_DATA)
		links->handler->received(link->transport.owner, WH_MSG_TAIL(msg));
	else if (msg->step == WH_DIRECT_CLOSE)
		links->handler->ended(link->transport.owner, WH_TRANSPORT_BROKEN);
}

static void send_data(struct link *link)
{
	struct wh_ipc *ipc = link->links->ipc;
	struct wh_bytes bytes = wh_sendq_peek(&link->transport.out, 0);

	bytes.size = WH_MIN(bytes.size, WH_DIRECT_BYTES);
	WH_SEND_WITH_TAIL(ipc, ipc->admin, WH_MSG_DIRECT_OUT, bytes,
			  (struct wh_msg_direct){ link->id, WH_DIRECT_DATA });
	wh_sendq_drop(&link->transport.out, bytes.size);
	link->awaits_taken = true;
	if (link->transport.wants_sent && !link->conn_closed)
		link->links->handler->sent(link->transport.owner);
}

static void transmit(struct link *link)
{
	struct wh_transport *transport = &link->transport;
	struct wh_ipc *ipc = link->links->ipc;

	if (link->peer_closed)
		wh_sendq_clear(&transport->out);
	if (link->owes_taken && !transport->refuses_input &&
	    transport->held_bytes < WH_DIRECT_BYTES) {
		link->owes_taken = false;
		WH_SEND(ipc, ipc->admin, WH_MSG_DIRECT_OUT,
			(struct wh_msg_direct){ link->id, WH_DIRECT_ACK });
	}
	if (!link->awaits_taken && wh_sendq_bytes(&transport->out) > 0)
		send_data(link);
	if (!link->conn_closed || wh_sendq_bytes(&transport->out) > 0)
		return;
	WH_SEND(ipc, ipc->admin, WH_MSG_DIRECT_OUT,
		(struct wh_msg_direct){ link->id, WH_DIRECT_CLOSE });
	wh_idmap_remove(&link->links->by_id, ipc->heap, link->id);
	wh_heap_free(ipc->heap, link);
}

void wh_direct_conns_transmit(struct wh_direct_conns *links)
{
	while (!wh_list_empty(&links->touched))
		transmit(WH_LIST_POP(&links->touched, struct link, touched_link));
}
