/* Notices a card that has a link but has stopped sending, as few PMDs do. There are two signs:
 *
 * - A queue takes no more frames. That shows on every card, but only once the ring is full.
 * - The card takes frames, but counts none as sent. That shows even on a quiet port, but only on a
 *   card that counts in hardware, and only if all of its queues hang.
 *
 * A switch that keeps sending pause frames causes both signs, and no reset or restart cures that.
 */
#include "drivers/dpdk/port.h"

/* Pause frames are counted each second once a sign has lasted this long. The first count may be of
 * old frames, so its excuse has run out by the time of the verdict. */
#define SUSPECT_US (2 * WH_SECOND_US)
#define EXCUSE_US (5 * WH_SECOND_US / 2)

/* As Intel's PMDs and bnxt call the pause frames that they have received. */
static const char *const pause_counters[] = { "rx_xoff_packets", "rx_pause_frames" };

/* Returns whether `symptom` has lasted too long. Anything that `clears` it starts the wait anew. */
static bool has_lasted(uint64_t *since_us, bool symptom, bool clears, uint64_t now_us)
{
	if (clears)
		*since_us = WH_NEVER;
	else if (symptom)
		*since_us = WH_MIN(*since_us, now_us);
	return symptom && !clears && now_us - *since_us >= WH_DPDK_HANG_US;
}

/* A core that does not run is refused nothing, so its queue is never blamed. */
static bool is_queue_stuck(struct wh_dpdk *dpdk, unsigned queue, bool is_armed)
{
	const struct wh_dpdk_lcore_conf *conf = &dpdk->lcores[queue];
	struct wh_dpdk_queue_watch *watch = &dpdk->monitor.watchdog.queues[queue];
	/* Relaxed, like the stores in wh_dpdk_count. */
	uint64_t taken = atomic_load_explicit(&conf->frames_taken, memory_order_relaxed);
	uint64_t refused = atomic_load_explicit(&conf->bursts_refused, memory_order_relaxed);
	bool is_stuck = has_lasted(&watch->stuck_since_us, refused != watch->bursts_refused,
				   taken != watch->frames_taken || !is_armed, dpdk->monitor.now_us);

	watch->frames_taken = taken;
	watch->bursts_refused = refused;
	return is_stuck;
}

/* A card that has never counted a frame may have no such counter. */
static bool is_card_silent(struct wh_dpdk *dpdk, bool is_armed)
{
	struct wh_dpdk_watchdog *watchdog = &dpdk->monitor.watchdog;
	uint64_t taken = 0, sent = 0;

	for (unsigned queue = 0; queue < dpdk->queue_count; queue++)
		taken += watchdog->queues[queue].frames_taken;
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk)
		sent += member->stats.opackets + member->stats_lost.opackets;

	bool clears = sent != watchdog->frames_sent || sent == 0 || !is_armed;

	if (clears) {
		watchdog->frames_sent = sent;
		watchdog->frames_taken = taken;
	}
	return has_lasted(&watchdog->silent_since_us,
			  taken - watchdog->frames_taken >= WH_DPDK_UNSENT_FRAMES_MIN, clears,
			  dpdk->monitor.now_us);
}

static bool is_sending(const struct wh_dpdk_member *member)
{
	return member->state == WH_DPDK_ACTIVE && member->condition == WH_DPDK_WORKING;
}

static uint64_t count_pause_frames(const struct wh_dpdk *dpdk)
{
	uint64_t sum = 0, id, count;

	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		uint16_t port = member->port_id;

		for (size_t at = 0; is_sending(member) && at < WH_COUNT_OF(pause_counters); at++) {
			if (rte_eth_xstats_get_id_by_name(port, pause_counters[at], &id) == 0 &&
			    rte_eth_xstats_get_by_id(port, &id, &count, 1) == 1)
				sum += count;
		}
	}
	return sum;
}

/* Whether a sign has lasted as long as a hang, while pause frames still arrive. */
static bool is_throttled(struct wh_dpdk *dpdk)
{
	struct wh_dpdk_watchdog *watchdog = &dpdk->monitor.watchdog;
	uint64_t now_us = dpdk->monitor.now_us;
	uint64_t since_us = WH_MIN(watchdog->silent_since_us, now_us);

	for (unsigned queue = 0; queue < dpdk->queue_count; queue++)
		since_us = WH_MIN(since_us, watchdog->queues[queue].stuck_since_us);
	if (now_us - since_us >= SUSPECT_US && now_us >= watchdog->pause_frames_due_us) {
		uint64_t count = count_pause_frames(dpdk);

		if (count != watchdog->pause_frames)
			watchdog->excused_until_us = now_us + EXCUSE_US;
		watchdog->pause_frames = count;
		watchdog->pause_frames_due_us = now_us + WH_SECOND_US;
	}
	return now_us - since_us >= WH_DPDK_HANG_US && now_us < watchdog->excused_until_us;
}

static void set_throttled(struct wh_dpdk *dpdk, bool throttled)
{
	if (throttled && !dpdk->monitor.watchdog.is_throttled)
		wh_dpdk_warn(dpdk,
			     "the switch's pause frames have kept %s from sending for 5 s; turn "
			     "off flow control on the switch's port",
			     dpdk->name);
	dpdk->monitor.watchdog.is_throttled = throttled;
}

void wh_dpdk_watchdog_run(struct wh_dpdk *dpdk)
{
	bool is_armed = false, has_backup = false, is_hung = false;

	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		is_armed |= is_sending(member);
		has_backup |= member->state == WH_DPDK_BACKUP;
	}
	for (unsigned queue = 0; queue < dpdk->queue_count; queue++)
		is_hung |= is_queue_stuck(dpdk, queue, is_armed);
	is_hung |= is_card_silent(dpdk, is_armed);

	bool throttled = is_throttled(dpdk);

	/* A backup takes over from a member that is reset, but the member is not to blame. */
	set_throttled(dpdk, throttled && !has_backup);
	if (!is_hung || dpdk->monitor.watchdog.is_throttled)
		return;
	/* Under LACP one full ring holds up the frames for all members, so none can be cleared. */
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		if (throttled)
			member->hangs = 0;
		if (is_sending(member))
			wh_dpdk_member_hangs(dpdk, member,
					     throttled ? "was held back by flow control for 5 s"
						       : "has a link, but sent nothing for 5 s");
	}
	wh_dpdk_watchdog_clear(dpdk);
}

void wh_dpdk_watchdog_clear(struct wh_dpdk *dpdk)
{
	for (unsigned queue = 0; queue < dpdk->queue_count; queue++)
		is_queue_stuck(dpdk, queue, false);
	is_card_silent(dpdk, false);
}
