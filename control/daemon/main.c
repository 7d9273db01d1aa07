/* The wirehare program. Its main thread starts the workers and then is the admin thread. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "control/daemon/admin_socket.h"
#include "control/daemon/broker.h"
#include "control/daemon/doctor/doctor.h"
#include "control/daemon/log.h"

/* Longer than a session waits for its close-ok. */
#define STOP_PATIENCE_US (4 * WH_SECOND_US)

/* For the last writes and their sync, on a disk that may be busy. */
#define STORE_STOP_PATIENCE_US (30 * WH_SECOND_US)

/* The driver asks for 100 ms at most, and a turn of the admin thread takes time too. */
#define NIC_WATCH_US (50 * WH_MILLISECOND_US)

/* Threads that start later inherit the mask, so these signals reach only the descriptor. */
static int catch_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN); /* a write beyond ulimit -f then fails like any other */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

static void announce(const struct wh_settings *settings)
{
	char nic[64] = "", address[INET_ADDRSTRLEN];
	uint32_t wire_address = htonl(settings->nic.address);

	if (settings->nic.device != NULL) {
		snprintf(nic, sizeof(nic), "%s:%u (DPDK)%s",
			 inet_ntop(AF_INET, &wire_address, address, sizeof(address)),
			 settings->nic.port, settings->listen != NULL ? " and " : "");
		if (!settings->access.allow_remote_guest)
			wh_log("nobody can log in over the NIC: the only user is guest, who needs "
			       "--allow-remote-guest for that");
	}
	wh_log("wirehare %s is ready on %s%s; data cores: %u, memory: %zu MiB", WH_VERSION, nic,
	       settings->listen != NULL ? settings->listen : "", wh_settings_data_cores(settings),
	       settings->memory_bytes / WH_MIB);
}

static void log_text(const char *line)
{
	wh_log_line(wh_text(line));
}

static void add_counter(void *fields, const char *name, uint64_t value)
{
	char key[128];

	snprintf(key, sizeof(key), "nic_%s", name);
	json_object_set_new(fields, key, json_integer((json_int_t)WH_MIN(value, INT64_MAX)));
}

static void add_nic_status(void *dpdk, json_t *fields)
{
	wh_dpdk_count(dpdk, add_counter, fields);
}

/* Every wait of the admin thread is here, so the NIC is watched while the broker stops as well. */
static void wait_for(struct wh_broker *broker, const struct pollfd *fds, size_t count,
		     uint64_t timeout_us)
{
	struct wh_post *post = wh_broker_admin_post(broker);

	if (broker->dpdk != NULL) {
		wh_dpdk_watch(broker->dpdk, log_text);
		timeout_us = WH_MIN(timeout_us, NIC_WATCH_US);
	}
	wh_broker_wake(broker, post->notified, &broker->admin_doorbell);
	post->notified = 0;
	wh_doorbell_arm(&broker->admin_doorbell);
	wh_doorbell_wait(&broker->admin_doorbell, fds, count,
			 wh_post_has_mail(post) ? 0 : timeout_us);
}

/* Returns whether control finished its command in time. */
static bool await_control(struct wh_broker *broker, struct wh_admin *admin, uint64_t deadline_us)
{
	while (admin->busy && wh_host_now_us() < deadline_us) {
		wait_for(broker, NULL, 0, WH_SECOND_US);
		wh_admin_poll(admin);
	}
	return !admin->busy;
}

/* Returns false if something may be missing from the disk. */
static bool stop(struct wh_broker *broker, struct wh_admin *admin)
{
	const char *data_dir = broker->settings->data_dir;
	uint64_t patience_us = data_dir != NULL ? STORE_STOP_PATIENCE_US : STOP_PATIENCE_US;

	if (await_control(broker, admin, wh_host_now_us() + patience_us)) {
		wh_admin_begin_stop(admin);
		await_control(broker, admin, wh_host_now_us() + patience_us);
	}
	if (!admin->busy || data_dir == NULL)
		return true;
	wh_log("the last writes to %s were not synced within %u s; check that disk. Nothing "
	       "confirmed is lost, but the next start will be as after a crash",
	       data_dir, (unsigned)(patience_us / WH_SECOND_US));
	return false;
}

/* Returns whether it stopped cleanly. */
static bool serve(struct wh_broker *broker, struct wh_admin_socket *server, int signals)
{
	struct wh_admin admin = { .post = wh_broker_admin_post(broker), .log = wh_log_line };
	struct wh_capture capture = { 0 };
	struct signalfd_siginfo caught;

	if (broker->dpdk != NULL) {
		admin.add_status = add_nic_status;
		admin.context = broker->dpdk;
		for (; capture.tap_count < broker->data_cores; capture.tap_count++)
			capture.taps[capture.tap_count] =
				wh_dpdk_tap(broker->dpdk, capture.tap_count);
	}
	while (read(signals, &caught, sizeof(caught)) < 0) {
		wh_admin_poll(&admin);

		struct pollfd fds[3] = { { signals, POLLIN } };

		fds[1] = wh_admin_socket_serve(server, &admin, &capture, wh_host_now_us());
		fds[2] = wh_capture_serve(&capture, wh_host_now_us());
		wait_for(broker, fds, WH_COUNT_OF(fds),
			 capture.run != NULL ? WH_CAPTURE_INTERVAL_US : WH_SECOND_US);
	}
	wh_log("stopping on SIG%s", sigabbrev_np((int)caught.ssi_signo));

	bool clean = stop(broker, &admin);

	wh_capture_close(&capture, wh_host_now_us());
	json_decref(admin.reply);
	return clean;
}

int main(int argc, char **argv)
{
	struct wh_settings settings;
	struct wh_admin_socket server;

	if (argc > 1 && strcmp(argv[1], "doctor") == 0)
		return wh_doctor_main(argc - 1, argv + 1);
	wh_settings_read(&settings, argc, argv);
	wh_host_allow_many_files();

	int signals = catch_signals();

	if (signals < 0) {
		perror("wirehare: signalfd");
		return EXIT_FAILURE;
	}
	if (!wh_admin_socket_open(&server, settings.admin_socket, settings.admin_socket_is_default))
		return EXIT_FAILURE;

	struct wh_broker *broker = wh_broker_start(&settings);
	bool clean = false;

	if (broker != NULL) {
		announce(&settings);
		clean = serve(broker, &server, signals);
		wh_broker_stop(broker);
	}
	wh_admin_socket_close(&server);
	return clean ? EXIT_SUCCESS : EXIT_FAILURE;
}
