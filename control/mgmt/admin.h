/* The admin role: sends one command at a time to control, and gathers the answer. It never blocks.
 *
 * The way of an operator's command, from the outside in:
 *
 *     verbs.h, control/mgmt/http        turn what was asked for into the commands of commands.def
 *     queue_tools/, definitions/   do what takes many commands, or an AMQP session (client.h)
 *     desk.h                       lets their threads take turns, and wait for a result (result.h)
 *     account.h                    reserves the memory that all of those take
 *     command.h, this file         vet a command and mail it (mail.h)
 *     job/                         carries it out on the control core
 */
#pragma once

#include "control/command/msg.h"

/* Owner: the admin thread. Zero it and set the first two fields, and the next two for links. */
struct wh_admin {
	struct wh_ipc *ipc;
	void (*log)(struct wh_bytes line);
	void (*on_link)(void *context, const struct wh_msg_direct *msg);
	void *context;
	struct wh_row_terms terms; /* for the next command */
	size_t reserved_bytes;     /* by the last one */
	bool busy;                 /* control has yet to finish the command */
	enum wh_command command;
	struct wh_result result; /* whole once it is not busy */
};

/* It must not be busy. The request is borrowed, and may be anything or NULL. */
void wh_admin_begin(struct wh_admin *admin, const json_t *request);

/* It must not be busy. Has every connection closed, and is busy until they are gone. */
void wh_admin_begin_stop(struct wh_admin *admin);

void wh_admin_poll(struct wh_admin *admin);

/* It must not be busy. The caller frees the result. */
struct wh_result wh_admin_take_result(struct wh_admin *admin);
