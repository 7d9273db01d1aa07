/* A third transport, by mail, which gives the admin role sessions of its own. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/idmap.h"
#include "dataplane/lib/list.h"

/* Owner: one data core. */
struct wh_direct_conns {
	struct wh_ipc *ipc;
	const struct wh_transport_handler *handler;
	struct wh_idmap by_id;
	struct wh_list touched;
};

void wh_direct_conns_init(struct wh_direct_conns *links, struct wh_ipc *ipc,
			  const struct wh_transport_handler *handler);

void wh_direct_on_msg(struct wh_direct_conns *links, const struct wh_msg_direct *msg);
void wh_direct_conns_transmit(struct wh_direct_conns *links);
