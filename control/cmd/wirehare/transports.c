#include "control/cmd/wirehare/transports.h"

#include <errno.h>
#include <unistd.h>

#include "control/cmd/common/log.h"
#include "control/cmd/wirehare/descriptors.h"

#define TLS_SHARE 4 /* TLS admits no more clients once it holds 1/4 of the budget */

/* A NIC sends bodies in place from the start of each data core's heap, which a heap uses first.
 * Those pages stay resident even when free, so together they are only the share of the budget that
 * no publisher may fill. */
#define PINNED_SHARE 32
#define PINNED_BYTES_MAX (64 * WH_MIB)
#define PINNED_STEP_BYTES (64 * WH_KIB) /* a multiple of every base page size */

bool wh_broker_start_tls(struct wh_broker *broker)
{
	const struct wh_settings *settings = broker->settings;
	char error[WH_TLS_ERROR_BYTES];

	if (settings->tls.certificate_file == NULL)
		return true;

	struct wh_tls_context *context = wh_tls_server_context(&settings->tls, error);

	if (context == NULL) {
		wh_log("%s", error);
		return false;
	}
	broker->tls_expires_s = wh_tls_context_expires_s(context);
	broker->tls = wh_tls_start(context, broker->data_cores, &broker->helper_cpus, wh_log_line);
	if (broker->tls == NULL) {
		wh_log("cannot start the thread for TLS handshakes: %s", strerror(errno));
		return false;
	}
	for (unsigned at = 0; at < broker->data_cores; at++) {
		struct wh_worker *worker = wh_broker_data_worker(broker, at);
		struct wh_tls_layer_config host = {
			.heap = &broker->roles[at].heap,
			.wheel = &worker->core->wheel,
			.doorbell = &worker->doorbell,
			.handler = worker->core->conns.handler,
			.allowance_bytes = settings->memory_bytes / TLS_SHARE / broker->data_cores,
		};

		worker->tls = wh_tls_layer_create(broker->tls, at, &host);
	}
	return true;
}

/* Takes the listener. Returns 0 or -errno. */
static int serve(struct wh_worker *worker, int listener, bool with_tls)
{
	struct wh_lcore *core = worker->core;
	struct wh_socket_admission admission = wh_descriptors_admission(worker->broker, with_tls);

	if (worker->sockets == NULL)
		worker->sockets = wh_sockets_create(core->ipc->heap, &core->wheel, NULL);
	if (worker->sockets != NULL)
		return wh_sockets_serve(
			worker->sockets, listener,
			with_tls ? wh_tls_handler(worker->tls) : &core->conns.handler, &admission);

	int error = -errno;

	close(listener);
	return error;
}

static bool open_sockets(struct wh_broker *broker, bool with_tls)
{
	const struct wh_settings *settings = broker->settings;
	int listeners[WH_DATA_CORES_MAX];
	const union wh_socket_address *address =
		with_tls ? &settings->tls_listen_address : &settings->listen_address;
	int error = wh_settings_is_clustered(settings)
			    ? wh_socket_reserve(address, listeners, broker->data_cores)
			    : wh_socket_listen(address, listeners, broker->data_cores);
	bool listening = error == 0;

	/* The loop goes on after a failure, so that every listener is either served or closed. */
	for (unsigned at = 0; listening && at < broker->data_cores; at++) {
		int result = serve(wh_broker_data_worker(broker, at), listeners[at], with_tls);

		if (result != 0)
			error = result;
	}
	if (error != 0)
		wh_log("cannot listen on %s: %s",
		       with_tls ? settings->tls_listen : settings->listen, strerror(-error));
	return error == 0;
}

/* Pinning touches the pages, so it is done from each core's CPU, for the sake of NUMA. */
static void pin_heaps(struct wh_broker *broker)
{
	size_t bytes = WH_MIN(broker->settings->memory_bytes / PINNED_SHARE / broker->data_cores,
			      PINNED_BYTES_MAX);
	cpu_set_t ours;

	bytes -= bytes % PINNED_STEP_BYTES;
	sched_getaffinity(0, sizeof(ours), &ours);
	for (unsigned at = 0; bytes > 0 && at < broker->data_cores; at++) {
		wh_host_pin(wh_broker_data_worker(broker, at)->cpu);
		if (!wh_dpdk_pin(broker->dpdk, broker->roles[at].memory, bytes))
			break;
	}
	sched_setaffinity(0, sizeof(ours), &ours);
}

static bool open_nic(struct wh_broker *broker)
{
	struct wh_dpdk_config config = broker->settings->nic;
	char error[512];

	config.second_port = broker->settings->tls_port;
	broker->dpdk = wh_dpdk_start(&config, error, sizeof(error));
	if (broker->dpdk != NULL)
		pin_heaps(broker);
	wh_log("%s", broker->dpdk != NULL ? wh_dpdk_describe(broker->dpdk) : error);
	return broker->dpdk != NULL;
}

bool wh_broker_listen(struct wh_broker *broker)
{
	const struct wh_settings *settings = broker->settings;

	return (settings->listen == NULL || open_sockets(broker, false)) &&
	       (settings->tls_listen == NULL || open_sockets(broker, true)) &&
	       (settings->nic.device == NULL || open_nic(broker)) &&
	       ((settings->listen == NULL && settings->tls_listen == NULL) ||
		wh_descriptors_share(broker));
}

void wh_broker_reload(struct wh_broker *broker)
{
	const struct wh_tls_settings *settings = &broker->settings->tls;
	char error[WH_TLS_ERROR_BYTES];

	if (broker->tls == NULL)
		return;

	struct wh_tls_context *context = wh_tls_server_context(settings, error);

	if (context == NULL) {
		wh_log("TLS keeps the certificates that it had: %s", error);
		return;
	}
	broker->tls_expires_s = wh_tls_context_expires_s(context);
	wh_tls_replace_context(broker->tls, context);
	wh_log("TLS has reloaded %s", settings->certificate_file);
}
