/* The management role sends one command at a time to the control core and collects the result. It
 * never blocks. An operator's command passes through these parts, from the outside in:
 *
 *     cli/, http/                  turn a request into the commands of commands.def
 *     queue_tools/, definitions/   do what takes many commands, or an AMQP client (client.h)
 *     rpc.h                        queues those threads' calls, and waits for results (result.h)
 *     memory.h                     reserves the memory that all of the above use
 *     command.h, this file         validate a command and send it as an IPC message
 *     control/command              runs it on the control core
 */
#pragma once

#include "control/command/msg.h"
#include "control/mgmt/result.h"

/* Owner: the management thread. Zero it, and set `ipc` and `log`. If direct connections are used,
 * also set `on_direct` and its `context`. */
struct wh_mgmt {
	struct wh_ipc *ipc;
	void (*log)(struct wh_bytes line);
	void (*on_direct)(void *context, const struct wh_msg_direct *msg);
	void *context;
	struct wh_row_quota row_quota; /* set before each command */
	size_t reserved_bytes;         /* by the control core, for the last command's rows */
	bool busy;                     /* a command is running */
	enum wh_command command;
	struct wh_result result; /* complete once `busy` is false */
};

/* Starts a command while none is running. Borrows the request, which may be any JSON or NULL. */
void wh_mgmt_begin(struct wh_mgmt *mgmt, const json_t *request);

/* The same for the "stop" command, which closes every connection and runs until they are gone. */
void wh_mgmt_begin_stop(struct wh_mgmt *mgmt);

void wh_mgmt_poll(struct wh_mgmt *mgmt);

/* Call it once `busy` is false. The caller frees the result. */
struct wh_result wh_mgmt_take_result(struct wh_mgmt *mgmt);
