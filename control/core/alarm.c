#include "control/core/alarm.h"

#include <inttypes.h>

#include "control/meta/vhost.h"
#include "control/store/store.h"

/* In 32nds of the budget. */
#define SHORT_FROM 26
#define TIGHT_FROM 28
#define FULL_FROM 30
#define ALL_BLOCKED_FROM 31

/* An alarm ends at once so far below its threshold, and otherwise when it has been below for a
 * while. So it neither flickers nor outlasts its cause. */
#define CLEAR_BY 4

/* In quarters of the disk's limit. */
#define ALL_BLOCKED_BELOW 3
#define NO_LETTERS_BELOW 2

#define BACKLOGGED_SHARE 16 /* of the budget, waiting for the disk */
#define TICK_US (100 * WH_MILLISECOND_US)
#define LOG_FULL_US (60 * WH_SECOND_US)

/* Owner: the caller. */
struct reading {
	bool is_over;    /* the threshold */
	bool is_clear;   /* of it, by far */
	bool is_lasting; /* so a pause would not help */
};

static void on_tick(struct wh_timer *timer, uint64_t now_us)
{
	/* Control watches the budget after any timer. */
	(void)timer;
	(void)now_us;
}

void wh_alarms_init(struct wh_alarms *alarms)
{
	*alarms = (struct wh_alarms){ .lowest_bytes = SIZE_MAX };
	wh_timer_init(&alarms->timer, on_tick);
}

static void update(struct wh_alarm *alarm, struct reading reading, uint64_t now_us)
{
	bool has_waited = now_us >= alarm->since_us + WH_ALARM_PATIENCE_US;

	if (alarm->state == WH_ALARM_RAISED && !reading.is_over) {
		if (reading.is_clear || has_waited)
			alarm->state = WH_ALARM_OFF;
	} else if (!reading.is_over) {
		alarm->state = WH_ALARM_OFF;
	} else if (alarm->state == WH_ALARM_OFF && !reading.is_lasting) {
		*alarm = (struct wh_alarm){ WH_ALARM_PAUSING, now_us };
	} else if (alarm->state != WH_ALARM_PAUSING || reading.is_lasting || has_waited) {
		*alarm = (struct wh_alarm){ WH_ALARM_RAISED, now_us };
	}
}

static size_t share(const struct wh_control *control, size_t thirty_seconds)
{
	return control->settings.memory_bytes / 32 * thirty_seconds;
}

size_t wh_alarms_body_ceiling(const struct wh_control *control, const struct wh_vhost *vhost)
{
	bool is_spared = control->alarms.memory.state == WH_ALARM_RAISED && vhost != NULL &&
			 vhost->tenant.block_reason == WH_NOT_BLOCKED;

	return share(control, is_spared ? ALL_BLOCKED_FROM : TIGHT_FROM);
}

/* Small publishers would take the room that a large body waits for, as fast as it is made. So they
 * stay blocked for as long as consumers are making it. */
static void watch_draining(struct wh_control *control, size_t used)
{
	struct wh_alarms *alarms = &control->alarms;

	if (wh_list_empty(&control->budget.waiting) || alarms->memory.state != WH_ALARM_RAISED) {
		alarms->is_draining = false;
		alarms->lowest_bytes = SIZE_MAX;
	} else if (used < alarms->lowest_bytes) {
		alarms->is_draining = true;
		alarms->lowest_bytes = used - WH_MIN(used, share(control, 1) / 8);
		alarms->drained_us = control->now_us;
	} else if (control->now_us >= alarms->drained_us + WH_ALARM_PATIENCE_US) {
		alarms->is_draining = false;
	}
}

static struct reading memory_reading(const struct wh_control *control, size_t used, size_t from,
				     bool is_lasting)
{
	return (struct reading){ used >= share(control, from),
				 used < share(control, from - CLEAR_BY), is_lasting };
}

static void watch_memory(struct wh_control *control, size_t used)
{
	struct wh_alarms *alarms = &control->alarms;
	bool is_lasting = control->store == NULL;
	struct reading first = memory_reading(control, used, SHORT_FROM, is_lasting);

	watch_draining(control, used);
	first.is_over |= alarms->is_draining;
	update(&alarms->memory, first, control->now_us);
	update(&alarms->tight, memory_reading(control, used, TIGHT_FROM, true), control->now_us);
	update(&alarms->full, memory_reading(control, used, FULL_FROM, true), control->now_us);
	update(&alarms->all_memory,
	       memory_reading(control, used, ALL_BLOCKED_FROM,
			      is_lasting || alarms->memory.state == WH_ALARM_RAISED),
	       control->now_us);
}

/* A disk that fails has no room either, but the store reports that. */
static void log_disk(struct wh_control *control, const struct wh_store_status *disk, bool is_low)
{
	if (is_low != control->alarms.is_low_on_disk)
		wh_control_log(control,
			       "%" PRIu64 " bytes are free in %s, and the limit is %" PRIu64
			       ": publishers are %s",
			       is_low && !disk->is_low ? wh_budget_disk_free(control)
						       : disk->free_bytes,
			       disk->path, disk->free_bytes_min, is_low ? "blocked" : "unblocked");
	control->alarms.is_low_on_disk = is_low;
}

/* What is in flight may never be written, so only the store's own measure raises an alarm at once.
 */
static enum wh_disk_level watch_disk(struct wh_control *control)
{
	struct wh_alarms *alarms = &control->alarms;
	struct wh_store_status disk = wh_store_status(control->store);
	uint64_t free_bytes = wh_budget_disk_free(control), quarter = disk.free_bytes_min / 4;
	bool is_failing = disk.is_failing && !disk.is_hung;

	update(&alarms->disk,
	       (struct reading){ disk.is_low || free_bytes < disk.free_bytes_min, true,
				 disk.is_low },
	       control->now_us);
	update(&alarms->all_disk,
	       (struct reading){ is_failing || free_bytes < ALL_BLOCKED_BELOW * quarter,
				 free_bytes >= disk.free_bytes_min,
				 is_failing || alarms->disk.state == WH_ALARM_RAISED },
	       control->now_us);
	log_disk(control, &disk,
		 alarms->disk.state == WH_ALARM_RAISED && (disk.is_low || !is_failing));
	if (free_bytes < NO_LETTERS_BELOW * quarter)
		return WH_DISK_EXHAUSTED;
	return disk.is_low || is_failing ? WH_DISK_ALARM : WH_DISK_OK;
}

static enum wh_memory_level level_of(const struct wh_control *control, size_t used)
{
	const struct wh_alarms *alarms = &control->alarms;

	if (used >= control->settings.memory_bytes + control->settings.slack_bytes)
		return WH_MEMORY_EXHAUSTED;
	if (alarms->full.state == WH_ALARM_RAISED)
		return WH_MEMORY_FULL;
	if (alarms->tight.state == WH_ALARM_RAISED)
		return WH_MEMORY_CRITICAL;
	return alarms->memory.state == WH_ALARM_RAISED ? WH_MEMORY_ALARM : WH_MEMORY_OK;
}

static void log_level(struct wh_control *control, enum wh_memory_level level)
{
	struct wh_alarms *alarms = &control->alarms;

	if (control->store != NULL || level < WH_MEMORY_FULL ||
	    alarms->told.level >= WH_MEMORY_FULL ||
	    (alarms->logged_full_us != 0 && control->now_us < alarms->logged_full_us + LOG_FULL_US))
		return;
	alarms->logged_full_us = control->now_us;
	wh_control_log(control, "memory is full: dead letters wait for room");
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
		alarms->all_disk.state | alarms->tight.state | alarms->full.state) != WH_ALARM_OFF;
}

void wh_alarms_watch(struct wh_control *control)
{
	struct wh_alarms *alarms = &control->alarms;
	size_t used = wh_budget_used(control);
	bool was_raised = alarms->memory.state == WH_ALARM_RAISED;
	struct wh_msg_memory_level msg = { .reservation_pending =
						   !wh_list_empty(&control->budget.waiting) };

	watch_memory(control, used);
	if (was_raised != (alarms->memory.state == WH_ALARM_RAISED))
		wh_control_log(control, "%zu of %zu bytes of memory are in use: publishers are %s",
			       used, control->settings.memory_bytes,
			       was_raised ? "unblocked" : "blocked");
	if (control->store != NULL) {
		msg.disk_level = watch_disk(control);
		msg.block_reason = wh_store_is_behind(control->store) ? WH_PAUSED : WH_NOT_BLOCKED;
		msg.is_backlogged =
			msg.block_reason == WH_PAUSED ||
			control->budget.used.disk >
				(int64_t)(control->settings.memory_bytes / BACKLOGGED_SHARE);
	}
	msg.level = level_of(control, used);
	msg.block_reason = wh_block_reason_either(wh_tenants_review(control), msg.block_reason);
	if ((is_any_on(alarms) || msg.reservation_pending ||
	     !wh_list_empty(&control->tenants.blocked)) &&
	    !wh_timer_running(&alarms->timer))
		wh_timer_set(&control->wheel, &alarms->timer, control->now_us + TICK_US);
	if (is_same(msg, alarms->told))
		return;
	log_level(control, msg.level);
	alarms->told = msg;
	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		WH_SEND(control->ipc, core, WH_MSG_MEMORY_LEVEL, msg);
}
