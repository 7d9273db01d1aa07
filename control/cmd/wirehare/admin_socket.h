/* The Unix socket that wirehare-ctl connects to. It serves one client at a time: a line of JSON in,
 * a document out. A client that asks for a capture is handed to the main thread, and so holds up no
 * other. */
#pragma once

#include <pthread.h>

#include "control/cmd/wirehare/capture.h"
#include "control/mgmt/desk.h"
#include "drivers/host/host.h"

/* Owner: the main thread. The thread that serves it reads what does not change. */
struct wh_admin_socket {
	const char *path;
	int listener;
	int dismissal; /* an eventfd, readable once serving should end */
	struct wh_doorbell *main_doorbell;
	pthread_mutex_t capture_lock;
	struct wh_capture capture; /* under that lock */
};

/* With `own_directory`, the path's directory is made, and must be this user's alone.
 * Logs the reason if it fails. */
bool wh_admin_socket_open(struct wh_admin_socket *server, const char *path, bool own_directory);

void wh_admin_socket_close(struct wh_admin_socket *server);

/* Blocks until wh_admin_socket_dismiss. It needs `main_doorbell`, and the capture's taps. */
void wh_admin_socket_serve(struct wh_admin_socket *server, struct wh_desk *desk);
void wh_admin_socket_dismiss(struct wh_admin_socket *server);

/* For the main thread. Returns what to wait for next, and shortens the wait if need be. */
struct pollfd wh_admin_socket_serve_capture(struct wh_admin_socket *server, uint64_t *timeout_us);
