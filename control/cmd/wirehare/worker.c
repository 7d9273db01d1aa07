/* The poll loop of a worker: receive, work, transmit. When idle it spins, then sleeps. */
#include <poll.h>
#include <sched.h>
#include <stdio.h>

#include "control/cmd/wirehare/broker.h"
#include "control/mgmt/cli/suspension.h"

/* A thread spins this long before it sleeps, if it cannot be woken or expects the disk's answer. */
#define LONG_SPIN_US 500
#define SLEEP_US_MAX WH_SECOND_US

/* A DPDK port cannot wake its core, so that core sleeps briefly, and least just after traffic. */
#define SHORT_SLEEP_US_MAX WH_MILLISECOND_US
#define IDLE_US_PER_SLEEP_US 16

/* Polling the kernel sockets is a system call. While they are quiet, a core that also serves a DPDK
 * port polls them only this often. */
#define QUIET_SOCKETS_US 200

/* Free heap memory is returned to the kernel, a little in each iteration. Unless memory is short,
 * the heaps together keep 1/16 of the budget for a while, since they may soon need it again. */
#define SPARE_SHARE 16
#define SPARE_BYTES_MIN (512 * WH_KIB)
#define HUGE_PAGE_BYTES (2 * WH_MIB)
#define KEEP_SPARE_US (10 * WH_SECOND_US)

static bool trim(const struct wh_broker *broker, struct wh_heap *heap, size_t kept_bytes)
{
	if (heap->spare_bytes <= WH_MAX(kept_bytes, SPARE_BYTES_MIN))
		return false;

	struct wh_bytes spare = wh_heap_take_spare(heap, HUGE_PAGE_BYTES);

	if (broker->dpdk != NULL)
		spare = wh_dpdk_skip_pinned(broker->dpdk, spare);
	wh_host_discard(spare.data, spare.size);
	return true;
}

static bool is_memory_short(const struct wh_worker *worker)
{
	return (worker->core != NULL && worker->core->shard.memory_level != WH_MEMORY_OK) ||
	       (worker->control != NULL &&
		worker->control->admission.alarms.sent.level != WH_MEMORY_OK);
}

/* Every KEEP_SPARE_US the heaps return all spare memory. Using it again costs a page fault. */
static bool trim_heaps(struct wh_worker *worker, uint64_t now_us)
{
	struct wh_broker *broker = worker->broker;
	bool keeps = now_us < worker->keeps_spare_until_us && !is_memory_short(worker);
	size_t kept_bytes =
		keeps ? broker->settings->memory_bytes / SPARE_SHARE / (broker->data_cores + 1) : 0;
	bool worked = worker->core != NULL && trim(broker, worker->core->ipc->heap, kept_bytes);

	if (worker->control != NULL)
		worked |= trim(broker, worker->control->base.heap, kept_bytes / 2) ||
			  trim(broker, &broker->store_heap, kept_bytes / 2);
	if (!worked && !keeps)
		worker->keeps_spare_until_us = now_us + KEEP_SPARE_US;
	return worked;
}

static bool serves_sockets(const struct wh_worker *worker)
{
	return worker->sockets != NULL && !worker->is_silent;
}

static void follow_suspension(struct wh_worker *worker, uint64_t now_us)
{
	bool suspends = wh_suspension_is_wanted();

	if (suspends == worker->is_suspended || now_us < worker->resume_due_us)
		return;
	if (worker->sockets != NULL && suspends) {
		wh_sockets_suspend(worker->sockets);
	} else if (worker->sockets != NULL && wh_sockets_resume(worker->sockets) != 0) {
		worker->resume_due_us = now_us + WH_SECOND_US;
		return;
	}
	if (worker->nic != NULL)
		wh_net_suspend(wh_dpdk_net(worker->nic), suspends);
	worker->is_suspended = suspends;
	wh_suspension_report(worker->core->ipc->self, suspends);
}

static bool receive(struct wh_worker *worker, uint64_t now_us)
{
	bool worked = wh_lcore_tick(worker->core, now_us);

	follow_suspension(worker, now_us);
	if (now_us >= worker->wall_clock_due_us) {
		worker->core->shard.epoch_us = wh_host_unix_us() - now_us;
		worker->wall_clock_due_us = now_us + WH_SECOND_US;
	}
	if (worker->tls != NULL)
		worked |= wh_tls_receive(worker->tls, now_us);
	if (worker->nic != NULL)
		worked |= wh_dpdk_receive(worker->nic, now_us) > 0;
	if (serves_sockets(worker) && now_us >= worker->sockets_due_us) {
		if (wh_sockets_receive(worker->sockets, now_us))
			worked = true;
		else if (worker->nic != NULL)
			worker->sockets_due_us = now_us + QUIET_SOCKETS_US;
	}
	return worked;
}

/* Replies wait until this returns, so it avoids a last round that would find nothing to do. */
static bool work(struct wh_worker *worker, uint64_t now_us)
{
	bool worked = false, has_more = true;

	for (unsigned round = 0; has_more && round < WH_LCORE_POLLS_MAX; round++) {
		bool core_worked = worker->core != NULL && wh_lcore_poll(worker->core);

		has_more = worker->control != NULL && wh_control_poll(worker->control, now_us);
		worked |= core_worked || has_more;
		has_more = has_more || (core_worked && wh_lcore_has_work(worker->core));
	}
	return worked;
}

static uint64_t take_notified(struct wh_ipc *ipc)
{
	uint64_t notified = ipc->notified;

	ipc->notified = 0;
	return notified;
}

static bool receive_and_work(struct wh_worker *worker, uint64_t now_us)
{
	bool worked = worker->core != NULL && receive(worker, now_us);

	return work(worker, now_us) || worked;
}

static bool receive_and_work_as_node(struct wh_worker *worker, uint64_t now_us)
{
	if (worker->core != NULL)
		wh_cluster_guard(worker, now_us);
	if (worker->control != NULL)
		wh_cluster_note_traffic(worker->cluster, now_us);

	bool worked = receive_and_work(worker, now_us);

	if (worker->control != NULL && worked)
		wh_cluster_publish(worker);
	if (worker->core != NULL)
		wh_cluster_guard(worker, wh_host_now_us());
	return worked;
}

static bool poll_once(struct wh_worker *worker, uint64_t now_us)
{
	bool worked = worker->cluster != NULL ? receive_and_work_as_node(worker, now_us)
					      : receive_and_work(worker, now_us);
	uint64_t handed_to = 0;

	if (worker->core != NULL)
		wh_broker_wake(worker->broker, take_notified(worker->core->ipc), &worker->doorbell);
	if (worker->control != NULL)
		wh_broker_wake(worker->broker, take_notified(worker->control->base.ipc),
			       &worker->doorbell);
	if (worker->tls != NULL)
		worked |= wh_tls_transmit(worker->tls);
	if (worker->nic != NULL)
		worked |= wh_dpdk_transmit(worker->nic, now_us, &handed_to) > 0;
	if (serves_sockets(worker))
		worked |= wh_sockets_transmit(worker->sockets, now_us);
	wh_broker_wake(worker->broker, handed_to, &worker->doorbell);
	return trim_heaps(worker, now_us) || worked;
}

/* Pairs with the atomic store in wh_broker_stop, which the doorbell orders. */
static bool is_stopping(const struct wh_worker *worker)
{
	return atomic_load_explicit(&worker->broker->stopping, memory_order_relaxed);
}

static uint64_t sleep_us(const struct wh_worker *worker, uint64_t now_us, uint64_t idle_us)
{
	uint64_t limit_us = SLEEP_US_MAX;

	if (is_stopping(worker) || (worker->core != NULL && wh_ipc_has_input(worker->core->ipc)) ||
	    (worker->control != NULL && wh_ipc_has_input(worker->control->base.ipc)))
		return 0;
	/* No doorbell rings when the management thread makes room in a full ring, so retry soon. */
	if (worker->control != NULL && worker->control->base.ipc->unflushed != 0)
		limit_us = SHORT_SLEEP_US_MAX;
	if ((worker->disk != NULL && wh_disk_needs_poll(worker->disk)) ||
	    (worker->control != NULL && wh_service_needs_poll(&worker->control->base.service)) ||
	    (worker->tls != NULL && wh_tls_pending(worker->tls)) ||
	    (worker->cluster != NULL && wh_cluster_needs_poll(worker, now_us)))
		return 0;
	if (worker->nic != NULL)
		limit_us = wh_dpdk_pending(worker->nic)
				   ? 1
				   : WH_MIN(idle_us / IDLE_US_PER_SLEEP_US, SHORT_SLEEP_US_MAX);

	uint64_t core_us = worker->core != NULL ? wh_wheel_next_us(&worker->core->wheel) : WH_NEVER;
	uint64_t control_us =
		worker->control != NULL ? wh_wheel_next_us(&worker->control->base.wheel) : WH_NEVER;
	uint64_t timer_us = WH_MIN(core_us, control_us);

	return timer_us > now_us ? WH_MIN(limit_us, timer_us - now_us) : 0;
}

/* A write and its sync pass through several kernel threads. Unless the worker yields, one that
 * wakes on this CPU waits for the spin to end, which triples the latency of a lone confirm. */
static bool disk_needs_cpu(const struct wh_worker *worker)
{
	return worker->disk != NULL && wh_disk_is_busy(worker->disk);
}

static bool cluster_needs_cpu(const struct wh_worker *worker, uint64_t now_us)
{
	return worker->cluster != NULL && worker->control != NULL &&
	       wh_cluster_needs_cpu(worker->cluster, now_us);
}

static bool should_spin(const struct wh_worker *worker, uint64_t now_us, uint64_t idle_us)
{
	const struct wh_settings *settings = worker->broker->settings;

	/* A group that has used up its quota is stopped for the rest of the period, often 100 ms.
	 */
	if (settings->spin || settings->has_tight_quota)
		return settings->spin;
	if (idle_us < worker->spin.us)
		return true;
	return idle_us < LONG_SPIN_US && (worker->broker->dpdk != NULL || disk_needs_cpu(worker) ||
					  cluster_needs_cpu(worker, now_us));
}

static void wait_when_idle(struct wh_worker *worker, uint64_t now_us, uint64_t idle_us)
{
	/* A standby has no clients to spin for, and its links and its disk wake it. */
	if (worker->cluster != NULL && !wh_cluster_is_primary(worker->cluster))
		idle_us = WH_NEVER;
	if (should_spin(worker, now_us, idle_us)) {
		if (worker->shares_cpu || disk_needs_cpu(worker) ||
		    cluster_needs_cpu(worker, now_us))
			sched_yield();
		return;
	}

	struct pollfd fds[] = {
		{ serves_sockets(worker) ? wh_sockets_fd(worker->sockets) : -1, POLLIN },
		{ worker->disk != NULL ? wh_disk_fd(worker->disk) : -1, POLLIN },
	};

	wh_doorbell_arm(&worker->doorbell);
	wh_doorbell_wait(&worker->doorbell, fds, WH_COUNT_OF(fds),
			 sleep_us(worker, now_us, idle_us));
	worker->sockets_due_us = 0;
}

/* This is only a statistic, so it needs no memory ordering. */
static void count_busy(struct wh_worker *worker, uint64_t duration_us)
{
	uint64_t before_us = atomic_load_explicit(&worker->busy_us, memory_order_relaxed);

	atomic_store_explicit(&worker->busy_us, before_us + duration_us, memory_order_relaxed);
}

static void attach_nic(struct wh_worker *worker, uint64_t now_us)
{
	const struct wh_nic_ports *tls_ports = &worker->broker->settings->tls_ports;
	struct wh_lcore *core = worker->core;

	worker->nic = wh_dpdk_attach(worker->broker->dpdk, core->ipc->self, core->ipc->heap,
				     &core->wheel, worker->handler, now_us);
	for (unsigned at = 0; at < tls_ports->count; at++)
		wh_net_serve_port(wh_dpdk_net(worker->nic), tls_ports->numbers[at],
				  worker->tls_handler);
}

/* The disk comes last, since it may hang. Clients and other nodes must not wait for that. */
static void detach(struct wh_worker *worker)
{
	if (worker->nic != NULL)
		wh_dpdk_detach(worker->nic);
	if (worker->cluster != NULL && worker->sockets != NULL)
		wh_sockets_hang_up(worker->sockets);
	if (worker->cluster != NULL && worker->control != NULL)
		wh_cluster_close(worker->cluster);
	if (worker->disk != NULL)
		wh_disk_detach(worker->disk);
}

void *wh_worker_run(void *argument)
{
	struct wh_worker *worker = argument;
	struct wh_lcore *core = worker->core;
	uint64_t busy_at_us = wh_host_now_us(), idle_at_us = busy_at_us;
	char name[16] = "wh-control";

	if (core != NULL)
		snprintf(name, sizeof(name), "wh-data-%u", core->ipc->self % WH_ROLES_MAX);
	wh_host_set_up_thread(worker->cpu, name);
	if (core != NULL && worker->broker->dpdk != NULL)
		attach_nic(worker, busy_at_us);
	if (worker->disk != NULL)
		wh_disk_attach(worker->disk, &worker->broker->helper_cpus, &worker->doorbell);
	for (bool worked = false; !is_stopping(worker);) {
		uint64_t now_us = wh_host_now_us();
		bool had_worked = worked;

		if (had_worked) {
			count_busy(worker, now_us - busy_at_us);
			idle_at_us = now_us;
		}
		worked = poll_once(worker, now_us);
		if (worked && !had_worked)
			wh_spin_note_pause(&worker->spin, now_us - idle_at_us);
		if (worked)
			busy_at_us = now_us;
		else
			wait_when_idle(worker, now_us, now_us - idle_at_us);
	}
	detach(worker);
	return NULL;
}
