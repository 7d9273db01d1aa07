/* A transport over IPC, which gives the management thread AMQP connections of its own. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/idmap.h"
#include "dataplane/lib/list.h"

/* Owner: one data core. */
struct wh_direct_conns {
	struct wh_ipc *ipc;
	const struct wh_transport_handler *handler;
	struct wh_idmap by_id;
	struct wh_list scheduled;
};

void wh_direct_conns_init(struct wh_direct_conns *directs, struct wh_ipc *ipc,
			  const struct wh_transport_handler *handler);

void wh_direct_on_msg(struct wh_direct_conns *directs, const struct wh_msg_direct *msg);
void wh_direct_conns_transmit(struct wh_direct_conns *directs);
