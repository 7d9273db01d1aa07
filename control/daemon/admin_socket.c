#include "control/daemon/admin_socket.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "control/daemon/log.h"

#define CLIENT_PATIENCE_US (5 * WH_SECOND_US)

static bool make_own_directory(struct sockaddr_un address)
{
	const char *directory = dirname(address.sun_path);
	struct stat status;

	if ((mkdir(directory, 0700) != 0 && errno != EEXIST) || lstat(directory, &status) != 0) {
		wh_log("cannot make %s: %s; choose another place with --admin-socket", directory,
		       strerror(errno));
		return false;
	}
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 022) != 0) {
		wh_log("%s is not a directory of this user's alone; remove it, or choose another "
		       "place with --admin-socket",
		       directory);
		return false;
	}
	return true;
}

/* A socket that nobody listens on is left over from a broker that was killed. */
static void remove_if_stale(const struct sockaddr_un *address)
{
	int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct stat status;

	if (probe < 0)
		return;
	if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) != 0 &&
	    errno == ECONNREFUSED && lstat(address->sun_path, &status) == 0 &&
	    S_ISSOCK(status.st_mode))
		unlink(address->sun_path);
	close(probe);
}

bool wh_admin_socket_open(struct wh_admin_socket *server, const char *path, bool own_directory)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlen(path) >= sizeof(address.sun_path)) {
		wh_log("the admin socket's path is longer than %zu bytes: %s",
		       sizeof(address.sun_path) - 1, path);
		return false;
	}
	memcpy(address.sun_path, path, strlen(path) + 1);
	if (own_directory && !make_own_directory(address))
		return false;
	remove_if_stale(&address);
	*server = (struct wh_admin_socket){
		.path = path,
		.listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
		.client = -1,
	};
	/* The file gets the mode that the socket has when it is bound. */
	if (server->listener >= 0 && fchmod(server->listener, 0600) == 0 &&
	    bind(server->listener, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
	    listen(server->listener, SOMAXCONN) == 0)
		return true;
	wh_log("cannot open the admin socket %s: %s; choose another with --admin-socket", path,
	       errno == EADDRINUSE ? "it is taken, perhaps by another broker" : strerror(errno));
	if (server->listener >= 0)
		close(server->listener);
	return false;
}

static void dismiss(struct wh_admin_socket *server)
{
	if (server->client >= 0)
		close(server->client);
	free(server->reply);
	server->client = -1;
	server->reply = NULL;
	server->asked = false;
	server->received = server->sent = 0;
}

void wh_admin_socket_close(struct wh_admin_socket *server)
{
	dismiss(server);
	close(server->listener);
	unlink(server->path);
}

/* These three return whether to keep the client. */
static bool begin(struct wh_admin_socket *server, struct wh_admin *admin,
		  struct wh_capture *capture, const json_t *request, uint64_t now_us)
{
	const char *command = json_string_value(json_object_get(request, "command"));

	if (command == NULL || strcmp(command, "capture") != 0) {
		wh_admin_begin(admin, request);
		return true;
	}

	const char *refusal = wh_capture_begin(capture, request, server->client, now_us);

	if (refusal != NULL)
		wh_admin_refuse(admin, refusal);
	else
		server->client = -1;
	return refusal != NULL;
}

static bool read_request(struct wh_admin_socket *server, struct wh_admin *admin,
			 struct wh_capture *capture, uint64_t now_us)
{
	ssize_t bytes = recv(server->client, server->request + server->received,
			     sizeof(server->request) - server->received, 0);

	if (bytes <= 0)
		return bytes < 0 && errno == EAGAIN;
	server->received += (size_t)bytes;
	if (memchr(server->request, '\n', server->received) == NULL)
		return server->received < sizeof(server->request);

	json_t *request = json_loadb(server->request, server->received, 0, NULL);

	server->asked = begin(server, admin, capture, request, now_us);
	json_decref(request);
	return server->asked;
}

static bool write_reply(struct wh_admin_socket *server, struct wh_admin *admin, uint64_t now_us)
{
	if (server->reply == NULL) {
		json_t *reply = wh_admin_take_reply(admin);

		server->reply = reply != NULL ? json_dumps(reply, JSON_COMPACT) : NULL;
		json_decref(reply);
		if (server->reply == NULL)
			return false;
		server->reply_bytes = strlen(server->reply);
	}

	ssize_t bytes = send(server->client, server->reply + server->sent,
			     server->reply_bytes - server->sent, MSG_NOSIGNAL);

	if (bytes < 0)
		return errno == EAGAIN;
	server->sent += (size_t)bytes;
	server->client_deadline_us = now_us + CLIENT_PATIENCE_US;
	return server->sent < server->reply_bytes;
}

struct pollfd wh_admin_socket_serve(struct wh_admin_socket *server, struct wh_admin *admin,
				    struct wh_capture *capture, uint64_t now_us)
{
	if (server->client < 0) {
		server->client =
			accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		server->client_deadline_us = now_us + CLIENT_PATIENCE_US;
		/* Out of files, the listener stays readable: try again after the caller's timeout.
		 */
		if (server->client < 0)
			return (struct pollfd){ errno == EAGAIN ? server->listener : -1, POLLIN };
	}

	bool keep = server->asked || read_request(server, admin, capture, now_us);

	if (admin->busy)
		return (struct pollfd){ .fd = -1 };
	if (keep && server->asked)
		keep = write_reply(server, admin, now_us);
	if (keep && now_us < server->client_deadline_us)
		return (struct pollfd){ server->client, server->asked ? POLLOUT : POLLIN };
	dismiss(server);
	return (struct pollfd){ server->listener, POLLIN };
}
