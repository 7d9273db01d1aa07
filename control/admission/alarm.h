/* The alarms for memory and for the disk, and the levels that follow from what is in use.
 *
 * Each resource has two. The first blocks the virtual hosts that use most of it, and the second all
 * of them. Where the broker can make room itself, an alarm is at first only a pause, of which no
 * client is sent. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/timer.h"

#define WH_ALARM_GRACE_US WH_SECOND_US

struct wh_admission;
struct wh_tenant;

/* Owner: the control core. */
struct wh_alarm {
	enum {
		WH_ALARM_OFF,
		WH_ALARM_PAUSING,
		WH_ALARM_RAISED
	} state;
	uint64_t since_us; /* when it began to pause; once raised, when it was last needed */
};

/* Owner: the control core. */
struct wh_alarms {
	struct wh_alarm memory, disk;         /* for those that use most */
	struct wh_alarm all_memory, all_disk; /* and for all */
	struct wh_alarm critical, full;       /* for those levels */

	bool is_low_on_disk; /* as the operator is told */

	bool is_draining; /* towards room for a large body */
	size_t lowest_bytes;
	uint64_t drained_us;

	struct wh_msg_memory_level sent;
	uint64_t logged_full_us;
	struct wh_timer timer; /* runs while anything waits for time to pass */
};

void wh_alarms_init(struct wh_alarms *alarms);

/* Tells the data cores and the tenants of any change. */
void wh_alarms_update(struct wh_admission *admission);

/* The use of memory up to which a large body is admitted for that tenant, which may be NULL. */
size_t wh_alarms_body_ceiling(const struct wh_admission *admission, const struct wh_tenant *tenant);

/* What an alarm means for the publishers that it applies to. */
static inline enum wh_block_reason wh_alarm_block_reason(const struct wh_alarm *alarm,
							 enum wh_block_reason why)
{
	if (alarm->state == WH_ALARM_RAISED)
		return why;
	return alarm->state == WH_ALARM_PAUSING ? WH_BLOCKED_SILENTLY : WH_NOT_BLOCKED;
}
