/* How long an idle thread polls before it sleeps. A sleep and its wake-up cost the CPU some tens of
 * microseconds, so spinning pays only while most pauses in the work are about that short. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_SPIN_US_MAX 64
#define WH_SPIN_STEP_US 8

/* Owner: one thread. All zeroes is a valid start. */
struct wh_spin {
	uint64_t us;
};

/* Call when work arrives after a pause. A long pause weighs more than a short one, so that a
 * message and its ack, followed by silence, do not keep the thread spinning. */
static inline void wh_spin_note_pause(struct wh_spin *spin, uint64_t pause_us)
{
	if (pause_us <= WH_SPIN_US_MAX)
		spin->us = WH_MIN(spin->us + WH_SPIN_STEP_US, WH_SPIN_US_MAX);
	else
		spin->us /= 4;
}
