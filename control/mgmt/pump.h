/* The inside of the desk: what the main thread does to keep it going, and its links to a data core.
 */
#pragma once

#include <pthread.h>

#include "control/mgmt/admin.h"
#include "control/mgmt/desk.h"
#include "dataplane/lib/list.h"

/* Owner: whoever holds it. */
struct wh_desk_hooks {
	void *context;
	void (*log)(struct wh_bytes line);
	void (*wake)(void *context, uint64_t roles);       /* from any thread */
	void (*add_status)(void *context, json_t *fields); /* from the main thread */
};

/* Shared by the main thread and the callers, under `lock`. No worker touches it. */
struct wh_desk {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct wh_desk_hooks hooks;
	struct wh_admin admin;
	uint64_t turns_given, turn; /* callers are served in order */
	json_t *added_status;
	struct wh_list links;
	uint64_t last_link;
	bool closed;
};

/* One end of a link; see struct wh_msg_direct. Owner: its opener, and the desk under its lock. */
struct wh_desk_link {
	struct wh_list desk_link;
	uint64_t id;
	bool awaits_taken, ended;
	size_t input_bytes;
	uint8_t input[WH_DIRECT_BYTES];
};

/* These are for the main thread. */

void wh_desk_init(struct wh_desk *desk, struct wh_ipc *ipc, struct wh_desk_hooks hooks);

/* Handles the mail. Returns whether a command is still running. */
bool wh_desk_pump(struct wh_desk *desk);

/* Sends every caller away, now and from now on. */
void wh_desk_close(struct wh_desk *desk);

/* For a closed desk with no command running. */
void wh_desk_begin_stop(struct wh_desk *desk);

/* For when no other thread is left. */
void wh_desk_destroy(struct wh_desk *desk);

/* These are for any other. */

void wh_desk_link_open(struct wh_desk *desk, struct wh_desk_link *link);
void wh_desk_link_close(struct wh_desk *desk, struct wh_desk_link *link);

enum wh_link_news {
	WH_LINK_MOVED,
	WH_LINK_SILENT,
	WH_LINK_ENDED,
};

/* Waits up to a second until it can send the start of `output`, which it shortens, or receive into
 * `input`, which has room for WH_DIRECT_BYTES. */
enum wh_link_news wh_desk_link_move(struct wh_desk *desk, struct wh_desk_link *link,
				    struct wh_bytes *output, struct wh_writer *input);
