/* The admin role: turns an operator's request into a command for control, and control's answer
 * into a reply. A request is {"command": NAME, "arguments": [TEXT...]}, perhaps with
 * "if_empty" and "if_unused" set to true. Its reply is one of
 *
 *     {"columns": [NAME...], "rows": [{...}...]}     for a listing
 *     {"fields": {...}}                              for status
 *     {"message": TEXT}                              for an action
 *     {"error": TEXT, "usage": BOOLEAN}
 */
#pragma once

#include <jansson.h>

#include "control/admin/mail.h"

/* Owner: the admin thread. Zero it and set the first two fields, and perhaps the next two. */
struct wh_admin {
	struct wh_post *post;
	void (*log)(struct wh_bytes line);
	void (*add_status)(void *context, json_t *fields); /* those that control does not know */
	void *context;
	bool busy; /* control has yet to finish the command */
	struct wh_mail_command command;
	json_t *reply;
};

/* It must not be busy. The request is borrowed, and may be anything or NULL. */
void wh_admin_begin(struct wh_admin *admin, const json_t *request);

/* It must not be busy. Makes this the reply, to a request that never was for control. */
void wh_admin_refuse(struct wh_admin *admin, const char *reason);

/* It must not be busy. Has every connection closed, and is busy until they are gone. */
void wh_admin_begin_stop(struct wh_admin *admin);

void wh_admin_poll(struct wh_admin *admin);

/* Gives the reply to the caller. NULL while it is busy. */
json_t *wh_admin_take_reply(struct wh_admin *admin);
