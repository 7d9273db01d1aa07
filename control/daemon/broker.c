#include "control/daemon/broker.h"

#include <errno.h>
#include <unistd.h>

#include "control/daemon/log.h"
#include "control/store/open.h"

#define SLACK_BYTES (4 * WH_MIB)
#define MEMORY_REPORTS_PER_BUDGET 256
#define TLS_SHARE 4 /* of the budget, over all cores */

static size_t ring_bytes(const struct wh_broker *broker)
{
	return wh_post_ring_count(broker->data_cores) * sizeof(struct wh_ring);
}

static bool refuse_address_space(const struct wh_broker *broker)
{
	wh_log("cannot reserve %zu MiB of address space for each core: %s; lower --memory, raise "
	       "ulimit -v, or set vm.overcommit_memory to 0",
	       broker->heap_bytes / WH_MIB, strerror(errno));
	return false;
}

static bool make_roles(struct wh_broker *broker)
{
	broker->rings = wh_host_reserve(ring_bytes(broker));
	for (unsigned at = 0; at < broker->data_cores + 2; at++) {
		struct wh_role *role = &broker->roles[at];

		role->memory = wh_host_reserve(broker->heap_bytes);
		if (role->memory == NULL || broker->rings == NULL)
			return refuse_address_space(broker);
		wh_heap_init(&role->heap, role->memory, broker->heap_bytes);
		wh_post_init(&role->post, &role->heap, broker->rings, broker->data_cores, at);
	}
	return true;
}

static void place_control(struct wh_broker *broker, struct wh_worker *worker)
{
	struct wh_role *role = &broker->roles[broker->data_cores];

	worker->control = wh_heap_alloc(&role->heap, sizeof(*worker->control));
	wh_control_init(worker->control, &role->post,
			&(struct wh_control_settings){
				.memory_bytes = broker->settings->memory_bytes,
				.slack_bytes = SLACK_BYTES,
				.limits = broker->settings->limits,
				.access = broker->settings->access,
				.heartbeat_s = (uint16_t)broker->settings->heartbeat_s,
				.default_prefetch = (uint16_t)broker->settings->default_prefetch,
				.frame_max = (uint32_t)broker->settings->frame_max,
				.holds_clients = broker->settings->definitions_path != NULL,
				.epoch_us = wh_host_unix_us() - wh_host_now_us(),
				.secret = wh_host_random(),
				.seed = wh_host_random(),
				.consumer_timeout_ms = broker->settings->consumer_timeout_ms,
			});
	broker->doorbells[role->post.self] = &worker->doorbell;
}

/* Linux puts a page on the node of the CPU that first touches it. The core's own thread touches all
 * but what is set up here. */
static void place_core(struct wh_broker *broker, struct wh_worker *worker, unsigned index)
{
	const struct wh_settings *settings = broker->settings;
	struct wh_role *role = &broker->roles[index];
	struct wh_core_settings core = {
		.limits = { settings->limits.connections + WH_SPARE_SESSIONS,
			    settings->body_bytes_max, settings->memory_bytes,
			    settings->limits.table_depth },
		.memory_report_bytes =
			settings->memory_bytes / MEMORY_REPORTS_PER_BUDGET / broker->data_cores,
		.secret = wh_host_random(),
	};
	cpu_set_t ours, theirs;

	sched_getaffinity(0, sizeof(ours), &ours);
	CPU_ZERO(&theirs);
	CPU_SET(worker->cpu, &theirs);
	sched_setaffinity(0, sizeof(theirs), &theirs);
	worker->core = wh_heap_alloc(&role->heap, sizeof(*worker->core));
	wh_core_init(worker->core, &role->post, &core, wh_host_now_us());
	sched_setaffinity(0, sizeof(ours), &ours);
	broker->doorbells[index] = &worker->doorbell;
}

static struct wh_worker *data_worker(struct wh_broker *broker, unsigned core)
{
	return &broker->workers[broker->settings->cpu_count - broker->data_cores + core];
}

static bool make_workers(struct wh_broker *broker)
{
	const struct wh_settings *settings = broker->settings;

	for (unsigned at = 0; at < settings->cpu_count; at++) {
		struct wh_worker *worker = &broker->workers[at];

		worker->broker = broker;
		worker->cpu = settings->cpus[at];
		for (unsigned other = 0; other < settings->cpu_count; other++)
			worker->shares_cpu |= other != at && settings->cpus[other] == worker->cpu;
		if (wh_doorbell_open(&worker->doorbell) != 0) {
			wh_log("cannot make an eventfd: %s", strerror(errno));
			return false;
		}
		broker->workers_made++;
	}
	place_control(broker, &broker->workers[0]);
	for (unsigned core = 0; core < broker->data_cores; core++)
		place_core(broker, data_worker(broker, core), core);
	if (settings->cpu_count == 1)
		broker->roles[0].post.same_thread = broker->roles[1].post.same_thread =
			wh_low_bits(2);
	broker->doorbells[broker->data_cores + 1] = &broker->admin_doorbell;
	return true;
}

/* Those of the process on which nothing polls, or else control's. */
static void choose_side_cpus(struct wh_broker *broker)
{
	const struct wh_settings *settings = broker->settings;
	cpu_set_t *cpus = &broker->side_cpus;

	sched_getaffinity(0, sizeof(*cpus), cpus);
	for (unsigned at = 0; at < settings->cpu_count; at++)
		CPU_CLR(settings->cpus[at], cpus);
	if (CPU_COUNT(cpus) == 0)
		CPU_SET(settings->cpus[0], cpus);
}

static bool open_store(struct wh_broker *broker)
{
	struct wh_worker *worker = &broker->workers[0];
	void *memory = wh_host_reserve(broker->heap_bytes);
	char error[WH_STORE_ERROR_BYTES];

	if (memory == NULL)
		return refuse_address_space(broker);
	wh_heap_init(&broker->store_heap, memory, broker->heap_bytes);
	worker->disk = wh_uring_open(broker->settings->data_dir, error, sizeof(error));

	struct wh_store_settings settings = {
		.disk = worker->disk,
		.heap = &broker->store_heap,
		.random = wh_host_random(),
		.free_bytes_min = broker->settings->disk_free_bytes_min,
	};

	if (worker->disk != NULL &&
	    wh_store_open(worker->control, &settings, wh_host_now_us(), error))
		return true;
	wh_log("%s", error);
	return false;
}

static bool open_tls(struct wh_broker *broker)
{
	const struct wh_settings *settings = broker->settings;
	char error[WH_TLS_ERROR_BYTES];
	struct wh_tls_context *context = wh_tls_server_context(&settings->tls, error);

	if (context == NULL) {
		wh_log("%s", error);
		return false;
	}
	broker->tls_expires_s = wh_tls_context_expires_s(context);
	broker->tls = wh_tls_start(context, broker->data_cores, &broker->side_cpus, wh_log_line);
	if (broker->tls == NULL) {
		wh_log("cannot start the thread for TLS handshakes: %s", strerror(errno));
		return false;
	}
	for (unsigned at = 0; at < broker->data_cores; at++) {
		struct wh_worker *worker = data_worker(broker, at);
		struct wh_tls_host host = {
			.heap = &broker->roles[at].heap,
			.wheel = &worker->core->wheel,
			.doorbell = &worker->doorbell,
			.handler = worker->core->sessions.handler,
			.allowance_bytes = settings->memory_bytes / TLS_SHARE / broker->data_cores,
		};

		worker->tls = wh_tls_layer_create(broker->tls, at, &host);
	}
	return true;
}

/* Takes the listener. */
static int serve(struct wh_worker *worker, int listener, bool with_tls)
{
	struct wh_core *core = worker->core;

	if (worker->sockets == NULL)
		worker->sockets = wh_sockets_create(core->post->heap, &core->wheel, NULL);
	if (worker->sockets != NULL)
		return wh_sockets_serve(worker->sockets, listener,
					with_tls ? wh_tls_handler(worker->tls)
						 : &core->sessions.handler);

	int error = -errno;

	close(listener);
	return error;
}

static bool open_sockets(struct wh_broker *broker, bool with_tls)
{
	const struct wh_settings *settings = broker->settings;
	int listeners[WH_DATA_CORES_MAX];
	int error = wh_socket_listen(with_tls ? &settings->tls_listen_address
					      : &settings->listen_address,
				     listeners, broker->data_cores);
	bool listening = error == 0;

	for (unsigned at = 0; listening && at < broker->data_cores; at++) {
		int result = serve(data_worker(broker, at), listeners[at], with_tls);

		if (result != 0)
			error = result;
	}
	if (error != 0)
		wh_log("cannot listen on %s: %s",
		       with_tls ? settings->tls_listen : settings->listen, strerror(-error));
	return error == 0;
}

static bool open_nic(struct wh_broker *broker)
{
	struct wh_dpdk_config config = broker->settings->nic;
	char error[512];

	config.second_port = broker->settings->tls_port;
	if (config.second_port != 0 && config.second_port == config.port) {
		wh_log("port %u cannot serve both with and without TLS; change --port or "
		       "--tls-port",
		       config.port);
		return false;
	}
	broker->dpdk = wh_dpdk_start(&config, error, sizeof(error));
	wh_log("%s", broker->dpdk != NULL ? wh_dpdk_describe(broker->dpdk) : error);
	return broker->dpdk != NULL;
}

static bool start_workers(struct wh_broker *broker)
{
	for (; broker->workers_started < broker->workers_made; broker->workers_started++) {
		struct wh_worker *worker = &broker->workers[broker->workers_started];
		int error = pthread_create(&worker->thread, NULL, wh_worker_run, worker);

		if (error != 0) {
			wh_log("cannot start a thread: %s", strerror(error));
			return false;
		}
	}
	return true;
}

struct wh_broker *wh_broker_start(const struct wh_settings *settings)
{
	struct wh_broker *broker = wh_host_reserve(sizeof(*broker));

	if (broker == NULL || wh_doorbell_open(&broker->admin_doorbell) != 0) {
		wh_log("cannot start: %s", strerror(errno));
		wh_host_release(broker, sizeof(*broker));
		return NULL;
	}
	broker->settings = settings;
	broker->data_cores = wh_settings_data_cores(settings);
	broker->heap_bytes = wh_settings_heap_bytes(settings);
	choose_side_cpus(broker);
	if (make_roles(broker) && make_workers(broker) &&
	    (settings->tls.certificate_file == NULL || open_tls(broker)) &&
	    (settings->data_dir == NULL || open_store(broker)) &&
	    (settings->listen == NULL || open_sockets(broker, false)) &&
	    (settings->tls_listen == NULL || open_sockets(broker, true)) &&
	    (settings->nic.device == NULL || open_nic(broker)) && start_workers(broker))
		return broker;
	wh_broker_stop(broker);
	return NULL;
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

void wh_broker_stop(struct wh_broker *broker)
{
	/* The doorbell's fence orders this before a worker's last look. */
	atomic_store_explicit(&broker->halting, true, memory_order_relaxed);
	for (unsigned at = 0; at < broker->workers_started; at++) {
		wh_doorbell_ring(&broker->workers[at].doorbell);
		pthread_join(broker->workers[at].thread, NULL);
	}
	if (broker->tls != NULL)
		wh_tls_stop(broker->tls);
	for (unsigned at = 0; at < broker->workers_made; at++) {
		if (broker->workers[at].sockets != NULL)
			wh_sockets_destroy(broker->workers[at].sockets);
		if (broker->workers[at].disk != NULL)
			wh_uring_destroy(broker->workers[at].disk);
		wh_doorbell_close(&broker->workers[at].doorbell);
	}
	if (broker->dpdk != NULL)
		wh_dpdk_stop(broker->dpdk);
	wh_doorbell_close(&broker->admin_doorbell);
	/* The roles' memory is left to the end of the process, which is next. */
}
