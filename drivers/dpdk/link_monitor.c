/* The main thread's periodic work for a port: its link, and which devices the cores may use.
 *
 * No core may be inside a PMD while its device is reset, or leaves or enters a bond, and no core
 * may block. So:
 *
 *     the main thread                      each data core, at the start of a poll iteration
 *     makes the generation odd
 *                                          stops using the port, and sets generation_seen
 *     waits until all cores have set it
 *     withdraws and enrols devices
 *     makes the generation even,
 *     once a device is enrolled
 *                                          uses the port again
 *
 * A device is reset only while it is withdrawn, so a bond goes on with its other members. To TCP
 * this looks like a device that was busy for a while and lost the frames that it held. */
#include <stdarg.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_timer.h>

#include "drivers/dpdk/port.h"

/* An idle core sleeps for a millisecond at most. */
#define PAUSE_SLEEP_US 250
#define PAUSE_SLEEPS_MAX 20

/* More time than this between two calls means that the process or its virtual machine was frozen.
 * The PMD did not run either, so the rest is not held against the device. */
#define GAP_US_MAX (500 * WH_MILLISECOND_US)

void wh_dpdk_warn(struct wh_dpdk *dpdk, const char *format, ...)
{
	struct wh_dpdk_error warnings = { dpdk->monitor.warnings, sizeof(dpdk->monitor.warnings) };
	char line[WH_DPDK_LINE_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(line, sizeof(line), format, values);
	va_end(values);
	wh_dpdk_append(&warnings, "%s\n", line);
}

static uint64_t read_clock_us(void)
{
	return rte_get_timer_cycles() / (rte_get_timer_hz() / WH_SECOND_US);
}

static void advance_clock(struct wh_dpdk_monitor *monitor, uint64_t most_us)
{
	uint64_t before_us = monitor->clock_read_us;

	monitor->clock_read_us = monitor->clock_us();
	monitor->now_us += WH_MIN(monitor->clock_read_us - before_us, most_us);
}

bool wh_dpdk_monitor_start(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
			   struct wh_dpdk_error *error)
{
	struct wh_dpdk_monitor *monitor = &dpdk->monitor;
	int status = dpdk->is_hardware ? rte_timer_subsystem_init() : 0;

	if (status == -EALREADY)
		status = 0;
	monitor->clock_us = config->clock_us != NULL ? config->clock_us : read_clock_us;
	wh_dpdk_deadline_init();
	wh_dpdk_watchdog_clear(dpdk);
	for (unsigned at = 0; status == 0 && at < dpdk->member_count; at++)
		status = wh_dpdk_member_watch(dpdk, &dpdk->members[at],
					      wh_dpdk_device_at(config, at));
	if (status == 0 && dpdk->members[0].interface_index != 0) {
		monitor->interface_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
		status = monitor->interface_socket < 0 ? -errno : 0;
	}
	return status == 0 ||
	       wh_dpdk_fail(error, "cannot watch %s: %s", dpdk->name, strerror(abs(status)));
}

void wh_dpdk_monitor_stop(struct wh_dpdk *dpdk)
{
	if (dpdk->monitor.interface_socket >= 0)
		close(dpdk->monitor.interface_socket);
}

static enum wh_dpdk_member_state state_of(const struct wh_dpdk *dpdk,
					  const struct wh_dpdk_member *member)
{
	if (member->condition == WH_DPDK_BEYOND_REPAIR)
		return WH_DPDK_FAILED;
	if (member->broken_since_us != WH_NEVER)
		return WH_DPDK_RESETTING;
	if (!member->has_link)
		return WH_DPDK_DOWN;
	return wh_dpdk_is_bonded(dpdk) ? wh_dpdk_bond_state(dpdk, member) : WH_DPDK_ACTIVE;
}

/* Relaxed, like the loads in core.c and stats.c: neither field guards other data. */
static void publish_link(struct wh_dpdk *dpdk, bool up, bool has_new_path)
{
	bool was_up = wh_dpdk_is_link_up(dpdk);

	if (up != was_up)
		atomic_store_explicit(&dpdk->link_up, up, memory_order_relaxed);
	if (has_new_path)
		atomic_fetch_add_explicit(&dpdk->link_ups, 1, memory_order_relaxed);
	dpdk->monitor.link_downs += was_up && !up;
}

/* A backup counts as a link, since the bond turns to it within milliseconds. */
static void update_link(struct wh_dpdk *dpdk)
{
	bool up = false, has_new_path = false;

	dpdk->monitor.speed_mbps = 0;
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		enum wh_dpdk_member_state state = state_of(dpdk, member);

		if (state != member->state && member->has_link && wh_dpdk_is_bonded(dpdk))
			wh_dpdk_warn(dpdk, "the state of %s in the bond is now '%s'", member->name,
				     wh_dpdk_state_name(state));
		has_new_path |= state == WH_DPDK_ACTIVE && member->state != WH_DPDK_ACTIVE;
		up |= state == WH_DPDK_ACTIVE ||
		      (state == WH_DPDK_BACKUP && !wh_dpdk_bond_awaits_recovery(dpdk));
		if (state == WH_DPDK_ACTIVE)
			dpdk->monitor.speed_mbps += member->speed_mbps;
		member->state = state;
	}
	publish_link(dpdk, up && !dpdk->monitor.watchdog.is_throttled, has_new_path);
}

/* Release: pairs with sync_generation in core.c, so a core that resumes sees the new queues. */
static void advance_generation(struct wh_dpdk *dpdk)
{
	atomic_fetch_add_explicit(&dpdk->generation, 1, memory_order_release);
}

/* Relaxed: only this thread makes the generation odd or even. */
static uint64_t generation_of(const struct wh_dpdk *dpdk)
{
	return atomic_load_explicit(&dpdk->generation, memory_order_relaxed);
}

static bool cores_have_paused(const struct wh_dpdk *dpdk)
{
	/* Acquire: pairs with sync_generation in core.c, after the core's last use of its queue. */
	for (unsigned core = 0; core < dpdk->queue_count; core++) {
		if (atomic_load_explicit(&dpdk->lcores[core].generation_seen,
					 memory_order_acquire) != generation_of(dpdk))
			return false;
	}
	return true;
}

/* A bond has traffic to get on with, so its pause should not last until the next call. */
static void pause_cores(struct wh_dpdk *dpdk)
{
	advance_generation(dpdk);
	for (unsigned sleeps = 0;
	     wh_dpdk_is_bonded(dpdk) && sleeps < PAUSE_SLEEPS_MAX && !cores_have_paused(dpdk);
	     sleeps++)
		usleep(PAUSE_SLEEP_US);
}

static void enrol(struct wh_dpdk *dpdk, struct wh_dpdk_member *member)
{
	char failure[WH_DPDK_LINE_BYTES];

	if (wh_dpdk_is_bonded(dpdk) &&
	    !wh_dpdk_bond_enrol(dpdk, member,
				&(struct wh_dpdk_error){ failure, sizeof(failure) })) {
		wh_dpdk_member_retry(dpdk, member, failure);
		return;
	}
	member->is_enrolled = true;
	wh_dpdk_stats_carry(member);
	if (member->broken_since_us == WH_NEVER)
		return;
	member->broken_since_us = WH_NEVER;
	member->fault[0] = '\0';
	member->resets++;
	wh_dpdk_warn(dpdk, "%s has been reset", member->name);
}

static void withdraw(struct wh_dpdk *dpdk, struct wh_dpdk_member *member)
{
	if (wh_dpdk_is_bonded(dpdk))
		wh_dpdk_bond_withdraw(dpdk, member);
	member->is_enrolled = false;
}

static void enrol_the_fit(struct wh_dpdk *dpdk)
{
	bool is_bonded = wh_dpdk_is_bonded(dpdk), has_changes = false, has_any = false;

	WH_DPDK_FOR_EACH_MEMBER(member, dpdk)
		has_changes |= member->is_enrolled != wh_dpdk_member_is_fit(member, is_bonded);
	if (has_changes && !wh_dpdk_is_paused(generation_of(dpdk)))
		pause_cores(dpdk);
	if (!wh_dpdk_is_paused(generation_of(dpdk)) || !cores_have_paused(dpdk))
		return;
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		bool is_fit = wh_dpdk_member_is_fit(member, is_bonded);

		if (is_fit && !member->is_enrolled)
			enrol(dpdk, member);
		else if (!is_fit && member->is_enrolled)
			withdraw(dpdk, member);
		has_any |= member->is_enrolled;
	}
	if (has_any)
		advance_generation(dpdk);
}

static void run_nic_timers(struct wh_dpdk *dpdk)
{
	struct wh_dpdk_monitor *monitor = &dpdk->monitor;

	/* ENA's watchdog is an rte_timer of the thread that started the port. */
	rte_timer_manage();
	if (monitor->now_us < monitor->stats_due_us)
		return;
	/* Read the counters each second: 36-bit byte counters wrap within a minute at 10 Gbit/s. */
	monitor->stats_due_us = monitor->now_us + WH_SECOND_US;
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk)
		wh_dpdk_stats_read(member);
}

/* A device is repaired one call after it was withdrawn, so that the caller hears of the lost link
 * before a reset keeps it waiting. */
static void check_port(struct wh_dpdk *dpdk)
{
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		wh_dpdk_member_check(dpdk, member);
		if (!member->is_enrolled)
			wh_dpdk_member_repair(dpdk, member);
	}
	if (dpdk->is_hardware) {
		run_nic_timers(dpdk);
		wh_dpdk_watchdog_run(dpdk);
	}
	enrol_the_fit(dpdk);
	update_link(dpdk);
	wh_dpdk_watch_duplicate(dpdk);
}

void wh_dpdk_monitor(struct wh_dpdk *dpdk, void (*log)(const char *line))
{
	char *lines = dpdk->monitor.warnings, *rest;

	wh_dpdk_deadline_set();
	advance_clock(&dpdk->monitor, GAP_US_MAX);
	check_port(dpdk);
	advance_clock(&dpdk->monitor, WH_NEVER);
	wh_dpdk_deadline_clear();
	for (char *line = strtok_r(lines, "\n", &rest); line != NULL;
	     line = strtok_r(NULL, "\n", &rest))
		log(line);
	lines[0] = '\0';
}

bool wh_dpdk_is_link_up(const struct wh_dpdk *dpdk)
{
	/* Relaxed, like the store in publish_link. */
	return atomic_load_explicit(&dpdk->link_up, memory_order_relaxed);
}

bool wh_dpdk_has_failed(const struct wh_dpdk *dpdk)
{
	for (unsigned at = 0; at < dpdk->member_count; at++) {
		if (dpdk->members[at].state != WH_DPDK_FAILED)
			return false;
	}
	return true;
}

const char *wh_dpdk_alarm(struct wh_dpdk *dpdk)
{
	struct wh_dpdk_error alarm = { dpdk->monitor.alarm, sizeof(dpdk->monitor.alarm) };

	if (wh_dpdk_is_link_up(dpdk))
		return dpdk->monitor.is_duplicate && !wh_ip_is_set(dpdk->interface.ipv4.address)
			       ? "another host has the IPv6 address"
			       : NULL;
	alarm.text[0] = '\0';
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		wh_dpdk_append(&alarm, "%s", member == dpdk->members ? "" : ", and ");
		if (member->state == WH_DPDK_FAILED)
			wh_dpdk_append(&alarm, "%s", member->fault);
		else if (member->state == WH_DPDK_RESETTING)
			wh_dpdk_append(&alarm, "%s is being reset", member->name);
		else if (member->state == WH_DPDK_NEGOTIATING)
			wh_dpdk_append(&alarm, "%s waits for the switch's LACP", member->name);
		else if (member->state == WH_DPDK_ACTIVE)
			wh_dpdk_append(&alarm, "flow control holds back %s", member->name);
		else if (member->state == WH_DPDK_BACKUP)
			wh_dpdk_append(&alarm, "%s cannot take over meanwhile", member->name);
		else
			wh_dpdk_append(&alarm, "the link of %s is down", member->name);
	}
	return alarm.text;
}
