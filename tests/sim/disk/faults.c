#include "tests/sim/disk/faults.h"

#include <errno.h>

#include "tests/sim/coverage.h"
#include "tests/sim/disk/files.h"

#define CAPACITY_BYTES (512 * WH_MIB)
#define TROUBLES_MAX 6 /* since each can cost seconds */
#define TROUBLE_US_MAX (3 * WH_SECOND_US)

static uint64_t troubles, errors;
static uint64_t failing_until_us, crowded_until_us;
static unsigned failing_percent;
static size_t crowded_capacity_bytes;
static bool is_greedy; /* whoever crowds the disk takes whatever is freed */
static bool *is_besieged;

uint64_t faults_count(void)
{
	return errors;
}

void faults_start(void)
{
	is_besieged = reserve_shared(sizeof(*is_besieged));
}

void faults_besiege(bool besieges)
{
	TRACE("disk: somebody else %s",
	      besieges ? "takes all that is or becomes free" : "leaves it");
	*is_besieged = besieges;
}

void faults_spare(void)
{
	troubles = TROUBLES_MAX;
}

size_t faults_capacity_bytes(void)
{
	if ((is_besieged != NULL && *is_besieged) || (is_greedy && run.now_us < crowded_until_us))
		return files_used_bytes();
	return run.now_us < crowded_until_us ? crowded_capacity_bytes : CAPACITY_BYTES;
}

void faults_fix_capacity(size_t bytes)
{
	troubles = TROUBLES_MAX;
	failing_until_us = 0;
	is_greedy = false;
	crowded_until_us = UINT64_MAX;
	crowded_capacity_bytes = bytes;
}

/* Returns whether it is a single error. */
static bool begin_trouble(void)
{
	troubles++;
	if (chance(50))
		return true;
	if (chance(40)) {
		failing_until_us = run.now_us + draw(TROUBLE_US_MAX);
		failing_percent = PICK(30, 100);
		return false;
	}
	/* Somebody else takes nearly all the space. */
	crowded_until_us = run.now_us + draw(2 * TROUBLE_US_MAX);
	crowded_capacity_bytes = files_used_bytes() + draw(2) * draw(2 * run.plan.free_bytes_min);
	is_greedy = chance(30);
	TRACE("disk: it has room for %zu bytes for a while", crowded_capacity_bytes);
	return false;
}

static int note_error(enum event event, int error)
{
	cover(event);
	errors++;
	return error;
}

int faults_draw(size_t needed_bytes)
{
	bool fails = run.plan.requests_per_trouble > 0 && troubles < TROUBLES_MAX &&
		     draw(run.plan.requests_per_trouble) == 0 && begin_trouble();

	if (fails || (run.now_us < failing_until_us && chance(failing_percent)))
		return note_error(EVENT_FAULT, chance(60) ? -EIO : -ENOSPC);
	if (needed_bytes > 0 && files_used_bytes() + needed_bytes > faults_capacity_bytes())
		return note_error(EVENT_DISK_FULL, -ENOSPC);
	return 0;
}
