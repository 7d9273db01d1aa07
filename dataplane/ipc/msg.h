/* The IPC messages that the roles exchange. msg.def lists their types, and the msg_*.h headers
 * describe their bodies. Owner of every body: whoever owns its struct wh_msg. */
#pragma once

#include "dataplane/ipc/msg_budget.h"
#include "dataplane/ipc/msg_conn.h"
#include "dataplane/ipc/msg_store.h"
#include "dataplane/ipc/msg_topology.h"
#include "dataplane/ipc/msg_traffic.h"

enum wh_msg_type {
#define MSG(type, ...) WH_MSG_##type,
#include "dataplane/ipc/msg.def"
	WH_MSG_TYPES,
};

/* One case of the switch that a receiver generates from msg.def. It expects `msg` in scope. */
#define WH_MSG_CASE(receiver, type, body, handler)                                 \
	case WH_MSG_##type:                                                        \
		handler(receiver, (const struct wh_msg_##body *)wh_msg_body(msg)); \
		break;

/* Which of the tenant's accounts is charged for what each type's handler allocates. */
static const enum wh_account_kind wh_msg_accounts[WH_MSG_TYPES] = {
#define MSG(type, sender, body, handler, account) WH_FOR_##account,
#include "dataplane/ipc/msg.def"
};

/* The body of an IPC message with at most a tail: the field values for ROW, and a line for LOG.
 * SYNCED says that the shard's oldest WAL block is on disk. A shard answers FLUSH with FLUSHED once
 * everything that it received before the FLUSH is synced. */
struct wh_msg_empty {
};
