#include "tests/unit/conn/fixture.h"

struct wh_ipc *const control = &ipcs[CONTROL];
struct wh_lcore core;
struct wh_transport transport;

static void ignore(struct wh_transport *ignored)
{
	(void)ignored;
}

void receive(struct wh_bytes bytes)
{
	core.conns.handler.received(transport.owner, bytes);
}

void poll_once(void)
{
	wh_ipc_flush(control);
	wh_lcore_poll(&core);
}

void open_conn(void)
{
	static const struct wh_transport_ops ops = { ignore, ignore, ignore, ignore };
	struct wh_lcore_settings settings = { { 1, WH_MIB, BUDGET_BYTES },
					      .memory_report_bytes = WH_KIB };
	wh_id conn = wh_id_make(1, 0), vhost = wh_id_make(3, 0);

	open_ipcs();
	wh_lcore_init(&core, &ipcs[0], &settings, 0);
	transport.ops = &ops;
	wh_sendq_init(&transport.out, ipcs[0].heap);
	cr_assert(core.conns.handler.opened(&core.conns, &transport));
	receive(wh_bytes_of(WH_PROTOCOL_HEADER, WH_PROTOCOL_HEADER_BYTES));
	WH_SEND(control, 0, WH_MSG_BUDGET_GRANT,
		(struct wh_msg_budget_grant){
			{ WH_MIB, WH_MIB }, { WH_MIB, WH_MIB }, .usual = { WH_MIB, WH_MIB } });
	WH_SEND(control, 0, WH_MSG_TENANT, (struct wh_msg_tenant){ vhost, 1 });
	WH_SEND(control, 0, WH_MSG_ADD_VHOST, (struct wh_msg_route){ vhost });
	WH_SEND(control, 0, WH_MSG_ADD_EXCHANGE,
		(struct wh_msg_exchange){ wh_id_make(4, 0), vhost,
					  .args.type = WH_EXCHANGE_DEFAULT });
	WH_SEND(control, 0, WH_MSG_PERMISSIONS,
		(struct wh_msg_permissions){ conn, vhost, .writes_all = true });
	WH_SEND(control, 0, WH_MSG_CONN_STATE,
		(struct wh_msg_conn_state){ conn, WH_CONN_OPEN, WH_FRAME_MAX_LOWEST,
					    .tell_blocked = true });
	WH_SEND(control, 0, WH_MSG_CHANNEL,
		(struct wh_msg_channel){ conn, wh_id_make(2, 0), 1, WH_CHANNEL_OPENED });
	WH_SEND(control, 0, WH_MSG_RESUME, (struct wh_msg_resume){ conn });
	poll_once();
}
