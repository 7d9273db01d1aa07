/* The memory and disk alarms, and the levels that data cores are told.
 *
 * Each resource has two alarms. The first blocks the vhosts that use most of it, and the second
 * blocks all. Where the broker can make room itself, an alarm starts as a silent pause of
 * publishers, and is raised only if it outlasts WH_ALARM_GRACE_US. */
#include <inttypes.h>

#include "control/admission/admission.h"

/* Watermarks, in 32nds of the budget. */
#define ALARM_FROM 26
#define CRITICAL_FROM 28
#define FULL_FROM 30
#define ALL_BLOCKED_FROM 31

/* An alarm ends at once when usage is this many 32nds below its watermark, and otherwise after a
 * grace period below the watermark. So it neither flaps nor outlasts its cause. */
#define HYSTERESIS 4

/* Watermarks for free space, in quarters of the disk free limit. */
#define ALL_BLOCKED_BELOW 3
#define EXHAUSTED_BELOW 2

#define BACKLOGGED_SHARE 16 /* unwritten WAL beyond 1/16 of the budget is a backlog */
#define TICK_US (100 * WH_MILLISECOND_US)
#define LOG_FULL_US (60 * WH_SECOND_US)

/* One reading of a resource against a watermark. Owner: the caller. */
struct sample {
	bool is_over;
	bool is_clear;    /* far enough from the watermark to end the alarm at once */
	bool skips_pause; /* raise the alarm at once, since a pause would not help */
};

static void update(struct wh_alarm *alarm, struct sample sample, uint64_t now_us)
{
	bool has_waited = now_us >= alarm->since_us + WH_ALARM_GRACE_US;

	if (alarm->state == WH_ALARM_RAISED && !sample.is_over) {
		if (sample.is_clear || has_waited)
			alarm->state = WH_ALARM_OFF;
	} else if (!sample.is_over) {
		alarm->state = WH_ALARM_OFF;
	} else if (alarm->state == WH_ALARM_OFF && !sample.skips_pause) {
		*alarm = (struct wh_alarm){ WH_ALARM_PAUSING, now_us };
	} else if (alarm->state != WH_ALARM_PAUSING || sample.skips_pause || has_waited) {
		*alarm = (struct wh_alarm){ WH_ALARM_RAISED, now_us };
	}
}

static size_t watermark(const struct wh_admission *admission, size_t thirty_seconds)
{
	return admission->budget->limit_bytes / 32 * thirty_seconds;
}

size_t wh_alarms_body_ceiling(const struct wh_admission *admission, const struct wh_tenant *tenant)
{
	bool is_exempt = admission->alarms.memory.state == WH_ALARM_RAISED && tenant != NULL &&
			 tenant->block_reason == WH_NOT_BLOCKED;

	return watermark(admission, is_exempt ? ALL_BLOCKED_FROM : CRITICAL_FROM);
}

/* Publishers of small messages would take the room that a large body waits for, as fast as it is
 * freed. So the alarm stays raised for as long as memory usage keeps falling. */
static void update_draining(struct wh_admission *admission, size_t used)
{
	struct wh_alarms *alarms = &admission->alarms;

	if (admission->pending_body_bytes == 0 || alarms->memory.state != WH_ALARM_RAISED) {
		alarms->is_draining = false;
		alarms->lowest_bytes = SIZE_MAX;
	} else if (used < alarms->lowest_bytes) {
		alarms->is_draining = true;
		alarms->lowest_bytes = used - WH_MIN(used, watermark(admission, 1) / 8);
		alarms->drained_us = admission->base->now_us;
	} else if (admission->base->now_us >= alarms->drained_us + WH_ALARM_GRACE_US) {
		alarms->is_draining = false;
	}
}

static struct sample memory_sample(size_t limit, size_t used, size_t from, bool skips_pause)
{
	return (struct sample){ used >= limit / 32 * from, used < limit / 32 * (from - HYSTERESIS),
				skips_pause };
}

static void update_memory(struct wh_admission *admission, size_t used)
{
	struct wh_alarms *alarms = &admission->alarms;
	uint64_t now_us = admission->base->now_us;
	size_t budget = admission->budget->limit_bytes, limit = wh_admission_watermark(admission);
	bool skips_pause = admission->store == NULL || limit == 0;
	struct sample first = memory_sample(limit, used, ALARM_FROM, skips_pause);

	update_draining(admission, used);
	first.is_over |= alarms->is_draining;
	update(&alarms->memory, first, now_us);
	update(&alarms->critical, memory_sample(budget, used, CRITICAL_FROM, true), now_us);
	update(&alarms->full, memory_sample(budget, used, FULL_FROM, true), now_us);
	update(&alarms->all_memory,
	       memory_sample(limit, used, ALL_BLOCKED_FROM,
			     skips_pause || alarms->memory.state == WH_ALARM_RAISED),
	       now_us);
}

/* A failing disk has no free space either, but the store logs that case itself. */
static void log_disk(struct wh_admission *admission, const struct wh_store_status *disk,
		     bool is_low)
{
	if (is_low != admission->alarms.is_low_on_disk)
		wh_control_log_at(admission->base, WH_LOG_WARNING,
				  "%" PRIu64 " bytes are free in %s, and the limit is %" PRIu64
				  ": publishers are %s",
				  is_low && !disk->is_low ? wh_admission_disk_free(admission)
							  : disk->free_bytes,
				  disk->path, disk->free_bytes_min,
				  is_low ? "blocked" : "unblocked");
	admission->alarms.is_low_on_disk = is_low;
}

/* Bytes in flight may never be written, so only the store's measurement skips the pause. */
static enum wh_disk_level update_disk(struct wh_admission *admission)
{
	struct wh_alarms *alarms = &admission->alarms;
	uint64_t now_us = admission->base->now_us;
	struct wh_store_status disk = wh_store_status(admission->store);
	uint64_t free_bytes = wh_admission_disk_free(admission), quarter = disk.free_bytes_min / 4;
	bool is_failing = disk.is_failing && !disk.is_hung;

	alarms->lacks_copies = disk.lacks_copies;
	update(&alarms->disk,
	       (struct sample){ disk.is_low || free_bytes < disk.free_bytes_min, true,
				disk.is_low },
	       now_us);
	update(&alarms->all_disk,
	       (struct sample){ is_failing || free_bytes < ALL_BLOCKED_BELOW * quarter,
				free_bytes >= disk.free_bytes_min,
				is_failing || alarms->disk.state == WH_ALARM_RAISED },
	       now_us);
	log_disk(admission, &disk,
		 alarms->disk.state == WH_ALARM_RAISED && (disk.is_low || !is_failing));
	if (free_bytes < EXHAUSTED_BELOW * quarter)
		return WH_DISK_EXHAUSTED;
	return disk.is_low || is_failing ? WH_DISK_ALARM : WH_DISK_OK;
}

static enum wh_memory_level level_of(const struct wh_admission *admission, size_t used)
{
	const struct wh_alarms *alarms = &admission->alarms;

	if (used >= admission->budget->limit_bytes + admission->base->settings.slack_bytes)
		return WH_MEMORY_EXHAUSTED;
	if (alarms->full.state == WH_ALARM_RAISED)
		return WH_MEMORY_FULL;
	if (alarms->critical.state == WH_ALARM_RAISED)
		return WH_MEMORY_CRITICAL;
	return alarms->memory.state == WH_ALARM_RAISED ? WH_MEMORY_ALARM : WH_MEMORY_OK;
}

static void log_level(struct wh_admission *admission, enum wh_memory_level level)
{
	struct wh_alarms *alarms = &admission->alarms;

	if (admission->store != NULL || level < WH_MEMORY_FULL ||
	    alarms->sent.level >= WH_MEMORY_FULL ||
	    (alarms->logged_full_us != 0 &&
	     admission->base->now_us < alarms->logged_full_us + LOG_FULL_US))
		return;
	alarms->logged_full_us = admission->base->now_us;
	wh_control_log_at(admission->base, WH_LOG_WARNING,
			  "memory is full: dead letters wait for room");
}

static bool is_same(struct wh_msg_memory_level one, struct wh_msg_memory_level other)
{
	return one.level == other.level && one.disk_level == other.disk_level &&
	       one.block_reason == other.block_reason &&
	       one.reservation_pending == other.reservation_pending &&
	       one.is_backlogged == other.is_backlogged;
}

static bool is_any_on(const struct wh_alarms *alarms)
{
	return (alarms->memory.state | alarms->disk.state | alarms->all_memory.state |
		alarms->all_disk.state | alarms->critical.state | alarms->full.state) !=
	       WH_ALARM_OFF;
}

void wh_alarms_update(struct wh_admission *admission)
{
	struct wh_alarms *alarms = &admission->alarms;
	size_t used = wh_budget_used(admission->budget);
	bool was_raised = alarms->memory.state == WH_ALARM_RAISED;
	struct wh_msg_memory_level msg = { .reservation_pending =
						   admission->pending_body_bytes > 0 };

	update_memory(admission, used);
	if (was_raised != (alarms->memory.state == WH_ALARM_RAISED))
		wh_control_log_at(admission->base, WH_LOG_WARNING,
				  "%zu of %zu bytes of memory are in use: publishers are %s", used,
				  wh_admission_watermark(admission),
				  was_raised ? "unblocked" : "blocked");
	if (admission->store != NULL) {
		msg.disk_level = update_disk(admission);
		msg.block_reason = wh_store_index_is_full(admission->store) ? WH_BLOCKED_SILENTLY
									    : WH_NOT_BLOCKED;
		msg.is_backlogged =
			msg.block_reason == WH_BLOCKED_SILENTLY ||
			admission->budget->used.disk >
				(int64_t)(admission->budget->limit_bytes / BACKLOGGED_SHARE);
	}
	msg.level = level_of(admission, used);
	msg.block_reason = wh_block_reason_merge(wh_tenants_review(admission), msg.block_reason);
	if ((is_any_on(alarms) || msg.reservation_pending ||
	     !wh_list_empty(&admission->tenants.blocked)) &&
	    !wh_timer_running(&alarms->timer))
		wh_timer_set(&admission->base->wheel, &alarms->timer,
			     admission->base->now_us + TICK_US);
	if (is_same(msg, alarms->sent))
		return;
	log_level(admission, msg.level);
	alarms->sent = msg;
	WH_FOR_EACH_BIT(core, wh_control_all_cores(admission->base))
		WH_SEND(admission->ipc, core, WH_MSG_MEMORY_LEVEL, msg);
}
