/* The running broker: each role's memory, and the threads that the roles are placed on. */
#pragma once

#include <pthread.h>

#include "control/cmd/wirehare/settings.h"
#include "control/core/control.h"
#include "dataplane/lcore/lcore.h"
#include "drivers/disk/disk.h"
#include "drivers/host/host.h"
#include "drivers/tls/tls.h"

/* Owner: the role's thread. */
struct wh_role {
	_Alignas(2 * WH_CACHE_LINE) struct wh_heap heap;
	struct wh_ipc ipc;
};

/* A pinned thread with control, a data core, or both.
 * Owner: that thread. Others ring `doorbell`, and read `busy_us` and what does not change. */
struct wh_worker {
	struct wh_doorbell doorbell;
	struct wh_broker *broker;
	struct wh_control *control;
	struct wh_lcore *core;
	struct wh_dpdk_core *nic;
	struct wh_sockets *sockets;
	struct wh_tls_layer *tls;
	struct wh_disk *disk; /* with control, if there is a store */
	uint64_t sockets_due_us, calendar_due_us, keeps_spare_until_us;
	_Atomic uint64_t busy_us; /* in turns that did something; from count_busy to status.c */
	unsigned cpu;
	bool shares_cpu;
	pthread_t thread;
};

/* Owner: the main thread, which is also the admin role. Workers read what does not change. */
struct wh_broker {
	struct wh_role roles[WH_ROLES_MAX];
	_Alignas(2 * WH_CACHE_LINE) struct wh_heap store_heap; /* control's, once it runs */
	struct wh_worker workers[WH_DATA_CORES_MAX + 1];
	struct wh_doorbell admin_doorbell;
	struct wh_doorbell *doorbells[WH_ROLES_MAX]; /* by role */
	const struct wh_settings *settings;
	unsigned data_cores, workers_made, workers_started;
	size_t heap_bytes;
	struct wh_ring *rings;
	struct wh_socket_quota socket_quota; /* shared by the data cores */
	struct wh_dpdk *dpdk;
	struct wh_tls *tls;
	int64_t tls_expires_s; /* of its certificate, as Unix time */
	cpu_set_t side_cpus;   /* for TLS handshakes, and the threads that serve the disk */
	_Atomic bool halting;  /* from wh_broker_stop to the workers' is_halting */
};

/* Takes the disk, which is NULL for no store. Logs the reason and returns NULL if it cannot start.
 */
struct wh_broker *wh_broker_start(const struct wh_settings *settings, struct wh_disk *disk);

void wh_broker_stop(struct wh_broker *broker);

static inline struct wh_ipc *wh_broker_admin_post(struct wh_broker *broker)
{
	return &broker->roles[broker->data_cores + 1].ipc;
}

/* The first worker has control, and a data core too only if it is the only one. */
static inline struct wh_worker *wh_broker_data_worker(struct wh_broker *broker, unsigned core)
{
	return &broker->workers[broker->settings->cpu_count - broker->data_cores + core];
}

/* Wakes those of the roles that sleep, unless they are on the thread that `own` belongs to. */
static inline void wh_broker_wake(struct wh_broker *broker, uint64_t roles,
				  const struct wh_doorbell *own)
{
	WH_FOR_EACH_BIT(role, roles) {
		if (broker->doorbells[role] != own)
			wh_doorbell_ring(broker->doorbells[role]);
	}
}

/* worker.c: the body of a worker's thread. */
void *wh_worker_run(void *argument);
