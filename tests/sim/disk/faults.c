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

uint64_t faults_count(void)
{
	return errors;
}

size_t faults_capacity_bytes(void)
{
	return run.now_us < crowded_until_us ? crowded_capacity_bytes : CAPACITY_BYTES;
}

void faults_fix_capacity(size_t bytes)
{
	troubles = TROUBLES_MAX;
	failing_until_us = 0;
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
