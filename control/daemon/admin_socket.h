/* The Unix socket that wirehare-ctl connects to. It serves one client at a time: a line of JSON in,
 * a document out. A client that asks for a capture is handed over, and so holds up no other. */
#pragma once

#include <poll.h>

#include "control/admin/admin.h"
#include "control/daemon/capture.h"

#define WH_ADMIN_REQUEST_BYTES_MAX 16384

/* Owner: the main thread. */
struct wh_admin_socket {
	const char *path;
	int listener, client;
	uint64_t client_deadline_us;
	bool asked;
	char *reply;
	size_t received, reply_bytes, sent;
	char request[WH_ADMIN_REQUEST_BYTES_MAX];
};

/* With `own_directory`, the path's directory is made, and must be this user's alone.
 * Logs the reason if it fails. */
bool wh_admin_socket_open(struct wh_admin_socket *server, const char *path, bool own_directory);

void wh_admin_socket_close(struct wh_admin_socket *server);

/* Does what it can without blocking, and returns what to wait for next. */
struct pollfd wh_admin_socket_serve(struct wh_admin_socket *server, struct wh_admin *admin,
				    struct wh_capture *capture, uint64_t now_us);
