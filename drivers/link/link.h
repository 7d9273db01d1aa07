/* The links between nodes, over kernel sockets and TLS 1.3 with the cluster's secret as the
 * pre-shared key. The thread wh-repl makes all system calls and does all encryption. */
#pragma once

#include <sched.h>

#include "dataplane/io/link.h"

#define WH_LINK_SECRET_BYTES_MIN 32

struct wh_doorbell;

/* Owner: the caller of wh_links_start. */
struct wh_links_settings {
	const char *listen; /* HOST:PORT */
	const char *secret_file;
	const cpu_set_t *cpus;
	struct wh_doorbell *doorbell; /* the control core's; it must outlive the links */
	void (*log)(struct wh_bytes line);
};

/* Listens, and starts the thread. On failure it returns NULL, and `error` says why. */
struct wh_links *wh_links_start(const struct wh_links_settings *settings, char *error,
				size_t error_bytes);

/* Closes the port and all links. The control core must have stopped. */
void wh_links_stop(struct wh_links *links);

/* Whether `poll` would return true. Call it after arming the doorbell. */
bool wh_links_need_poll(const struct wh_links *links);
