#include "control/cmd/ctl/lifecycle.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sysexits.h>
#include <unistd.h>

#include "control/cmd/common/parse.h"
#include "control/cmd/ctl/call.h"
#include "control/cmd/ctl/node.h"
#include "control/mgmt/format.h"
#include "control/mgmt/lookup.h"
#include "control/replica/record.h"
#include "drivers/host/host.h"

#define POLL_US (50 * WH_MILLISECOND_US)

/* A broker that is reading its store accepts connections, and answers them only afterwards. */
#define ATTEMPT_S 2

/* To kill(2), a process that its parent has not reaped still exists. To a pidfd it has ended. */
static bool has_ended(pid_t pid)
{
	struct pollfd process = { (int)syscall(SYS_pidfd_open, pid, 0), POLLIN };

	if (process.fd < 0)
		return kill(pid, 0) != 0 && errno == ESRCH;

	bool is_gone = poll(&process, 1, 0) > 0;

	close(process.fd);
	return is_gone;
}

/* Returns 0 unless the file names a process that runs. It may be left over from an earlier one. */
static pid_t running_pid_in(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[32] = "";
	uint64_t pid;

	if (file == NULL)
		return 0;

	bool has_line = fgets(line, sizeof(line), file) != NULL;

	fclose(file);
	line[strcspn(line, " \r\n")] = '\0';
	return has_line && wh_parse_number(line, 1, INT32_MAX, &pid) && !has_ended((pid_t)pid)
		       ? (pid_t)pid
		       : 0;
}

static size_t online_nodes(const json_t *status)
{
	const json_t *nodes = json_object_get(json_object_get(status, "cluster"), "nodes");
	size_t count = 0;

	for (size_t at = 0; at < json_array_size(nodes); at++)
		count += !wh_json_is(json_object_get(json_array_get(nodes, at), "state"), "absent");
	return WH_MAX(count, 1);
}

/* Returns what is still missing, as a new string, or NULL. */
static json_t *probe(const char *socket_path, const struct wh_ctl_options *options, size_t nodes)
{
	json_t *status = wh_ctl_node_status(socket_path, options,
					    WH_MIN(options->timeout_s, ATTEMPT_S), true);
	const char *why_critical = wh_lookup_why_critical(json_object_get(status, "cluster"));
	json_t *missing = NULL;

	if (status == NULL)
		missing = wh_json_format("no broker answers on %s", socket_path);
	else if (online_nodes(status) < nodes)
		missing = wh_json_format("only %zu of %zu nodes are online", online_nodes(status),
					 nodes);
	else if (why_critical != NULL && wh_ctl_command_is(options, "await_online_quorum_plus_one"))
		missing = json_string(why_critical);
	else if (wh_ctl_why_not_running(status) != NULL)
		missing = wh_json_format("%s", wh_ctl_why_not_running(status));
	json_decref(status);
	return missing;
}

/* Takes ownership of the text. */
static int time_out(const struct wh_ctl_options *options, json_t *missing)
{
	json_t *answer = json_pack("{so si}", "error",
				   wh_json_format("gave up after %u s: %s", options->timeout_s,
						  json_string_value(missing)),
				   "status", EX_TEMPFAIL);
	int status = wh_ctl_print(answer, &options->format);

	json_decref(answer);
	json_decref(missing);
	return status;
}

bool wh_ctl_is_wait_command(const struct wh_ctl_options *options)
{
	return wh_ctl_command_is(options, "wait") || wh_ctl_command_is(options, "await_startup") ||
	       wh_ctl_command_is(options, "await_online_nodes") ||
	       wh_ctl_command_is(options, "await_online_quorum_plus_one");
}

int wh_ctl_wait(const char *socket_path, const struct wh_ctl_options *options)
{
	uint64_t deadline_us = wh_host_now_us() + options->timeout_s * WH_SECOND_US;
	const char *pid_file = NULL;
	size_t nodes = 1;
	pid_t pid = 0;

	if (wh_ctl_command_is(options, "await_online_nodes")) {
		wh_ctl_expect_arguments(options, 1, 1, "a number of nodes");
		nodes = wh_ctl_expect_number("the number", options->arguments[0], 1, WH_NODES_MAX);
	} else if (options->pid != NULL) {
		wh_ctl_expect_arguments(options, 0, 0, "a file or --pid, not both");
		pid = (pid_t)wh_ctl_expect_number("--pid", options->pid, 1, INT32_MAX);
	} else if (wh_ctl_command_is(options, "wait")) {
		wh_ctl_expect_arguments(options, 1, 1, "a file with a process id, or --pid");
		pid_file = options->arguments[0];
	} else {
		wh_ctl_expect_arguments(options, 0, 0, "no arguments");
	}
	for (;; usleep(POLL_US)) {
		if (pid == 0 && pid_file != NULL)
			pid = running_pid_in(pid_file);
		if (pid != 0 && has_ended(pid))
			errx(EX_SOFTWARE, "process %d is not running. See the broker's log", pid);
		if (faccessat(AT_FDCWD, socket_path, W_OK, AT_EACCESS) != 0 && errno != ENOENT)
			err(EX_UNAVAILABLE, "cannot use %s", socket_path);

		json_t *missing = probe(socket_path, options, nodes);

		if (missing == NULL)
			return wh_ctl_print_message(json_string("The broker is running"),
						    &options->format);
		if (wh_host_now_us() >= deadline_us)
			return time_out(options, missing);
		json_decref(missing);
	}
}

/* The kernel gives the pid as this process sees it, and 0 for a broker in another container. The
 * last thing that such a broker can be seen to do is to remove its socket. */
static int await_end(const char *socket_path, const struct wh_ctl_options *options, int fd)
{
	uint64_t deadline_us = wh_host_now_us() + options->timeout_s * WH_SECOND_US;
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	while (peer.pid != 0 ? !has_ended(peer.pid) : access(socket_path, F_OK) == 0) {
		if (wh_host_now_us() >= deadline_us)
			return time_out(options, json_string("the broker is still stopping"));
		usleep(POLL_US);
	}
	return wh_ctl_print_message(json_string("The broker has stopped"), &options->format);
}

int wh_ctl_shut_down(const char *socket_path, const struct wh_ctl_options *options)
{
	bool is_stop = wh_ctl_command_is(options, "stop");
	int fd;

	wh_ctl_expect_arguments(options, 0, is_stop, is_stop ? "at most one file" : "no arguments");

	json_t *request = json_pack("{ss}", "command", "shutdown");
	json_t *answer = wh_ctl_rpc_keep_open(socket_path, request, options->timeout_s, &fd);

	json_decref(request);
	if (answer == NULL)
		return EX_UNAVAILABLE;

	int status = options->no_wait || json_object_get(answer, "message") == NULL
			     ? wh_ctl_print(answer, &options->format)
			     : await_end(socket_path, options, fd);

	json_decref(answer);
	close(fd);
	return status;
}
