/* Decides when the in-memory disk fails or is full. */
#include "tests/support/private.h"

#define CAPACITY_BYTES_DEFAULT (512 * WH_MIB)
#define FAULTS_MAX 6 /* since each can cost seconds */
#define FAULT_US_MAX (3 * WH_SECOND_US)

size_t memory_disk_capacity_bytes(const struct memory_disk *disk)
{
	bool is_squeezed = now_us(disk) < disk->faults.squeezed_until_us;

	if (disk->medium->is_hogged || (is_squeezed && disk->faults.takes_freed_space))
		return memory_disk_used_bytes(disk);
	if (is_squeezed)
		return disk->faults.squeezed_capacity_bytes;
	return disk->options.capacity_bytes > 0 ? disk->options.capacity_bytes
						: CAPACITY_BYTES_DEFAULT;
}

void memory_disk_stop_faults(struct memory_disk *disk)
{
	disk->faults.count = FAULTS_MAX;
}

void memory_disk_fix_capacity(struct memory_disk *disk, size_t bytes)
{
	disk->faults = (struct disk_faults){ FAULTS_MAX, disk->faults.errors,
					     .squeezed_until_us = UINT64_MAX,
					     .squeezed_capacity_bytes = bytes };
}

/* Returns whether the fault is a single error. */
static bool begin_fault(struct memory_disk *disk)
{
	struct disk_faults *faults = &disk->faults;

	faults->count++;
	if (chance(disk, 50))
		return true;
	if (chance(disk, 40)) {
		faults->failing_until_us = now_us(disk) + draw(disk, FAULT_US_MAX);
		faults->failing_percent = PICK(disk, 30, 100);
		return false;
	}
	faults->squeezed_until_us = now_us(disk) + draw(disk, 2 * FAULT_US_MAX);
	faults->squeezed_capacity_bytes = memory_disk_used_bytes(disk) +
					  draw(disk, 2) * draw(disk, disk->options.squeeze_bytes);
	faults->takes_freed_space = chance(disk, 30);
	TRACE(disk, "disk: the capacity is %zu bytes for a while", faults->squeezed_capacity_bytes);
	return false;
}

static int count_error(struct memory_disk *disk, enum disk_event event, int error)
{
	notify(disk, event, NULL);
	disk->faults.errors++;
	return error;
}

int faults_draw(struct memory_disk *disk, size_t needed_bytes)
{
	const struct disk_faults *faults = &disk->faults;
	bool fails = disk->options.requests_per_fault > 0 && faults->count < FAULTS_MAX &&
		     draw(disk, disk->options.requests_per_fault) == 0 && begin_fault(disk);

	if (fails ||
	    (now_us(disk) < faults->failing_until_us && chance(disk, faults->failing_percent)))
		return count_error(disk, DISK_FAULT_INJECTED, chance(disk, 60) ? -EIO : -ENOSPC);
	if (needed_bytes > 0 &&
	    memory_disk_used_bytes(disk) + needed_bytes > memory_disk_capacity_bytes(disk))
		return count_error(disk, DISK_FOUND_FULL, -ENOSPC);
	return 0;
}
