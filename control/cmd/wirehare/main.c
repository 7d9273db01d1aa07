/* The wirehare program. Its main thread starts the others and then is the admin thread: it carries
 * the desk's mail, writes control's log, watches the NIC and takes the signals. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "control/cmd/common/log.h"
#include "control/cmd/doctor/doctor.h"
#include "control/cmd/wirehare/admin_socket.h"
#include "control/cmd/wirehare/descriptors.h"
#include "control/cmd/wirehare/opening.h"
#include "control/cmd/wirehare/status.h"
#include "control/cmd/wirehare/transports.h"
#include "control/mgmt/http/http.h"
#include "control/mgmt/pump.h"

/* Longer than a session waits for its close-ok. */
#define STOP_PATIENCE_US (4 * WH_SECOND_US)

/* For the last writes and their sync, on a disk that may be busy. */
#define STORE_STOP_PATIENCE_US (30 * WH_SECOND_US)

/* The driver asks for 100 ms at most, and a turn of the admin thread takes time too. */
#define NIC_WATCH_US (50 * WH_MILLISECOND_US)

/* Owner: the main thread. */
struct program {
	struct wh_settings settings;
	struct wh_broker *broker;
	struct wh_admin_socket server;
	struct wh_desk desk;
	struct wh_http *http;
	int signals;
	uint64_t started_us;
	bool could_not_open; /* set by the admin socket's thread, and read once that is joined */
};

/* Threads that start later inherit the mask, so these signals reach only the descriptor. */
static int catch_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN); /* a write beyond ulimit -f then fails like any other */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

static void log_text(const char *line)
{
	wh_log_line(wh_text(line));
}

static void wake(void *context, uint64_t roles)
{
	wh_broker_wake(((struct program *)context)->broker, roles, NULL);
}

static void add_status(void *context, json_t *fields)
{
	const struct program *program = context;

	wh_status_add(program->broker, program->started_us, fields);
}

/* Every wait of the admin thread is here, so the NIC is watched while the broker stops as well. */
static void wait_for(struct wh_broker *broker, const struct pollfd *fds, size_t count,
		     uint64_t timeout_us)
{
	if (broker->dpdk != NULL) {
		wh_dpdk_watch(broker->dpdk, log_text);
		timeout_us = WH_MIN(timeout_us, NIC_WATCH_US);
	}
	wh_doorbell_arm(&broker->admin_doorbell);
	wh_doorbell_wait(&broker->admin_doorbell, fds, count,
			 wh_ipc_has_input(wh_broker_admin_post(broker)) ? 0 : timeout_us);
}

/* Returns whether control finished its command in time. */
static bool await_control(struct program *program, uint64_t patience_us)
{
	uint64_t deadline_us = wh_host_now_us() + patience_us;

	while (wh_desk_pump(&program->desk)) {
		if (wh_host_now_us() >= deadline_us)
			return false;
		wait_for(program->broker, NULL, 0, WH_SECOND_US);
	}
	return true;
}

/* Returns false if something may be missing from the disk. */
static bool stop(struct program *program)
{
	const char *data_dir = program->settings.data_dir;
	uint64_t patience_us = data_dir != NULL ? STORE_STOP_PATIENCE_US : STOP_PATIENCE_US;
	bool stopped = await_control(program, patience_us);

	if (stopped) {
		wh_desk_begin_stop(&program->desk);
		stopped = await_control(program, patience_us);
	}
	if (stopped || data_dir == NULL)
		return true;
	wh_log("the last writes to %s were not synced within %u s; check that disk. Nothing "
	       "confirmed is lost, but the next start will be as after a crash",
	       data_dir, (unsigned)(patience_us / WH_SECOND_US));
	return false;
}

static void *serve_operator(void *context)
{
	struct program *program = context;

	pthread_setname_np(pthread_self(), "wh-ctl");
	program->could_not_open = !wh_open_for_clients(&program->desk, &program->settings);
	if (program->could_not_open) {
		kill(getpid(), SIGTERM);
		return NULL;
	}
	if (program->http != NULL)
		wh_http_admit(program->http);
	wh_admin_socket_serve(&program->server, &program->desk);
	return NULL;
}

static void tell_http_of_certificate(struct program *program)
{
	if (program->http != NULL && program->broker->tls != NULL)
		wh_http_set_amqp_expiry(program->http, program->broker->tls_expires_s);
}

static void reload(struct program *program)
{
	wh_log("reloading certificates on SIGHUP");
	wh_broker_reload(program->broker);
	tell_http_of_certificate(program);
	if (program->http != NULL)
		wh_http_reload(program->http);
}

static void pump_until_signal(struct program *program)
{
	struct signalfd_siginfo caught = { 0 };

	while (caught.ssi_signo == 0 || caught.ssi_signo == SIGHUP) {
		uint64_t timeout_us = WH_SECOND_US;
		struct pollfd fds[2] = { { program->signals, POLLIN } };

		wh_desk_pump(&program->desk);
		fds[1] = wh_admin_socket_serve_capture(&program->server, &timeout_us);
		wait_for(program->broker, fds, WH_COUNT_OF(fds), timeout_us);
		if (read(program->signals, &caught, sizeof(caught)) > 0 &&
		    caught.ssi_signo == SIGHUP)
			reload(program);
	}
	if (caught.ssi_pid != (uint32_t)getpid())
		wh_log("stopping on SIG%s", sigabbrev_np((int)caught.ssi_signo));
	sd_notify(0, "STOPPING=1");
}

/* Returns whether it started. */
static bool serve(struct program *program)
{
	pthread_t thread;
	int error = pthread_create(&thread, NULL, serve_operator, program);

	if (error == 0)
		pump_until_signal(program);
	else
		wh_log("cannot start a thread: %s", strerror(error));
	wh_desk_close(&program->desk);
	wh_admin_socket_dismiss(&program->server);
	if (error == 0)
		pthread_join(thread, NULL);
	return error == 0 && !program->could_not_open;
}

static bool start_http(struct program *program)
{
	const struct wh_http_settings *wanted = &program->settings.http;

	if (wanted->plain.text == NULL && wanted->secure.text == NULL &&
	    wanted->metrics.text == NULL)
		return true;
	program->http = wh_http_start(wanted, &program->desk);
	tell_http_of_certificate(program);
	return program->http != NULL;
}

static bool run(struct program *program)
{
	struct wh_broker *broker = program->broker;
	struct wh_capture *capture = &program->server.capture;

	for (; broker->dpdk != NULL && capture->tap_count < broker->data_cores;
	     capture->tap_count++)
		capture->taps[capture->tap_count] = wh_dpdk_tap(broker->dpdk, capture->tap_count);
	program->server.main_doorbell = &broker->admin_doorbell;
	wh_desk_init(&program->desk, wh_broker_admin_post(broker),
		     (struct wh_desk_hooks){ program, wh_log_line, wake, add_status });

	bool served = start_http(program) && serve(program);

	if (program->http != NULL)
		wh_http_stop(program->http);

	bool stopped = stop(program);

	wh_capture_close(capture, wh_host_now_us());
	wh_desk_destroy(&program->desk);
	wh_broker_stop(broker);
	return served && stopped;
}

static struct wh_disk *open_disk(const struct wh_settings *settings)
{
	int uring_error = wh_disk_probe_uring();
	char error[PATH_MAX];
	struct wh_disk *disk = wh_disk_open(
		&(struct wh_disk_settings){ .path = settings->data_dir,
					    .makes_parents = settings->data_dir_is_default,
					    .uses_threads = uring_error != 0 },
		error, sizeof(error));

	if (disk == NULL)
		wh_log("%s", error);
	else if (uring_error != 0)
		wh_log("io_uring cannot be used (%s), so plain threads serve the disk",
		       strerror(-uring_error));
	return disk;
}

int main(int argc, char **argv)
{
	struct program program = { .started_us = wh_host_now_us() };
	const struct wh_settings *settings = &program.settings;

	if (argc > 1 && strcmp(argv[1], "doctor") == 0)
		return wh_doctor_main(argc - 1, argv + 1);
	wh_settings_read(&program.settings, argc, argv);
	wh_host_allow_many_files();
	program.settings.http.descriptors = wh_descriptors_for_http();
	program.signals = catch_signals();
	if (program.signals < 0) {
		perror("wirehare: signalfd");
		return EXIT_FAILURE;
	}

	/* A second broker with the same settings is to hear of the directory first. */
	struct wh_disk *disk = settings->data_dir != NULL ? open_disk(settings) : NULL;

	if (disk == NULL && settings->data_dir != NULL)
		return EXIT_FAILURE;
	if (!wh_admin_socket_open(&program.server, settings->admin_socket,
				  settings->admin_socket_is_default)) {
		if (disk != NULL)
			wh_disk_destroy(disk);
		return EXIT_FAILURE;
	}
	program.broker = wh_broker_start(settings, disk);

	bool clean = program.broker != NULL && run(&program);

	wh_admin_socket_close(&program.server);
	return clean ? EXIT_SUCCESS : EXIT_FAILURE;
}
