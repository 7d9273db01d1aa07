#include "control/cmd/ctl/call.h"

#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

struct call {
	const char *path;
	unsigned timeout_s;
	int fd;
	int receive_error;
	bool is_quiet;
};

static void explain(const struct call *call, int error)
{
	if (call->is_quiet)
		return;
	switch (error) {
	case ENOENT:
	case ECONNREFUSED:
		warnx("no broker listens on %s. Start wirehare; if it is running, run this as the "
		      "same user or give its --admin-socket",
		      call->path);
		break;
	case EACCES:
		warnx("no permission to use %s. Run this as the broker's user or as root",
		      call->path);
		break;
	case EAGAIN:
		warnx("the broker on %s did not answer within %u s. See its log, or raise "
		      "--timeout",
		      call->path, call->timeout_s);
		break;
	default:
		warnx("cannot talk to the broker on %s: %s. Check --admin-socket", call->path,
		      strerror(error));
	}
}

static int connect_to_broker(struct call *call)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct timeval timeout = { .tv_sec = call->timeout_s };
	size_t path_bytes = strlen(call->path) + 1;

	if (path_bytes > sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, call->path, path_bytes);

	/* The send timeout also bounds connect, which waits while the listen backlog is full. */
	call->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (call->fd < 0 ||
	    setsockopt(call->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    setsockopt(call->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    connect(call->fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return 0;
}

/* Another user could create the default directory under /tmp first, and pose as the broker. Root
 * skips the check, because it administers brokers that run as other users. */
static bool peer_is_trusted(const struct call *call)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);
	uid_t self = geteuid();

	if (getsockopt(call->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
		explain(call, errno);
		return false;
	}
	if (self == 0 || peer.uid == 0 || peer.uid == self)
		return true;
	warnx("%s is served by user %u, who is neither you nor root. If that is your broker, run "
	      "this as that user or as root",
	      call->path, peer.uid);
	return false;
}

static int send_all(int fd, struct wh_bytes left)
{
	while (left.size > 0) {
		ssize_t sent = TEMP_FAILURE_RETRY(send(fd, left.data, left.size, MSG_NOSIGNAL));

		if (sent < 0)
			return -errno;
		left = wh_bytes_from(left, (size_t)sent);
	}
	return 0;
}

static int send_request(const struct call *call, const json_t *request, struct wh_bytes document)
{
	char *members = json_dumps(request, JSON_COMPACT | JSON_EMBED);

	if (members == NULL)
		return -ENOMEM;

	struct wh_bytes parts[] = { wh_text("{"), wh_text(members),
				    wh_text(document.size > 0 ? ",\"document\":" : ""), document,
				    wh_text("}\n") };
	int result = 0;

	for (size_t at = 0; at < WH_COUNT_OF(parts) && result == 0; at++)
		result = send_all(call->fd, parts[at]);
	free(members);
	/* A broker that hangs up early may have sent an error, so go on to read it. */
	return result == -EPIPE || result == -ECONNRESET ? 0 : result;
}

static bool begin(struct call *call, const json_t *request, struct wh_bytes document)
{
	int result = connect_to_broker(call);

	if (result == 0 && !peer_is_trusted(call))
		return false;
	if (result == 0)
		result = send_request(call, request, document);
	if (result < 0)
		explain(call, -result);
	return result == 0;
}

static size_t receive(struct call *call, void *buffer, size_t size)
{
	ssize_t received = TEMP_FAILURE_RETRY(recv(call->fd, buffer, size, 0));

	if (received < 0 && errno != ECONNRESET)
		call->receive_error = errno;
	return received < 0 ? 0 : (size_t)received;
}

static void explain_bad_answer(const struct call *call, bool is_cut_short)
{
	if (call->is_quiet)
		return;
	if (call->receive_error != 0)
		explain(call, call->receive_error);
	else if (is_cut_short)
		warnx("the broker on %s hung up before it had answered. See its log", call->path);
	else
		warnx("the answer from %s is not JSON. Check that it is wirehare's admin socket",
		      call->path);
}

static bool receive_answer(struct call *call, struct wh_ctl_answer *answer)
{
	struct wh_buffer *text = &answer->text;

	for (size_t bytes = 1; bytes > 0 && wh_buffer_reserve(text, 1); text->size += bytes)
		bytes = receive(call, text->data + text->size, text->capacity - text->size);
	if (text->failed)
		call->receive_error = ENOMEM;
	if (wh_ctl_answer_open(answer))
		return true;
	explain_bad_answer(call, answer->scanner.fault == WH_JSON_TRUNCATED);
	return false;
}

static bool run(struct call call, const json_t *request, struct wh_bytes document,
		struct wh_ctl_answer *answer)
{
	*answer = (struct wh_ctl_answer){ 0 };

	bool is_answered = begin(&call, request, document) && receive_answer(&call, answer);

	if (call.fd >= 0)
		close(call.fd);
	return is_answered;
}

bool wh_ctl_rpc(const char *socket_path, const json_t *request, struct wh_bytes document,
		unsigned timeout_s, struct wh_ctl_answer *answer)
{
	return run((struct call){ socket_path, timeout_s, .fd = -1 }, request, document, answer);
}

bool wh_ctl_rpc_quietly(const char *socket_path, const json_t *request, unsigned timeout_s,
			struct wh_ctl_answer *answer)
{
	return run((struct call){ socket_path, timeout_s, .fd = -1, .is_quiet = true }, request,
		   wh_text(""), answer);
}

/* Reads a byte at a time, so that the JSON parser does not consume what follows the answer. */
static size_t receive_byte(void *buffer, size_t size, void *call)
{
	(void)size;
	return receive(call, buffer, 1);
}

json_t *wh_ctl_rpc_keep_open(const char *socket_path, const json_t *request, unsigned timeout_s,
			     int *fd)
{
	struct call call = { .path = socket_path, .timeout_s = timeout_s, .fd = -1 };
	json_t *answer = NULL;
	json_error_t error;

	if (begin(&call, request, wh_text(""))) {
		answer = json_load_callback(receive_byte, &call,
					    JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, &error);
		if (answer == NULL)
			explain_bad_answer(&call, json_error_code(&error) ==
							  json_error_premature_end_of_input);
	}
	if (answer != NULL)
		*fd = call.fd;
	else if (call.fd >= 0)
		close(call.fd);
	return answer;
}
