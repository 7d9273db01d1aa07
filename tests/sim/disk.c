/* Classifies disk requests, for the coverage counts and for aiming crashes. */
#include "tests/sim/disk.h"

#include <assert.h>

#include "control/store/recovery.h"
#include "control/store/zero_fill.h"
#include "tests/sim/coverage.h"
#include "tests/sim/run.h"

static_assert(EVENT_APPENDING + IO_READ == EVENT_READING &&
		      EVENT_CRASH_APPENDING + IO_READ == EVENT_CRASH_READING,
	      "an io_kind is added to the first of its events");

struct memory_disk disk;
void (*disk_watcher)(enum io_kind io_kind);
uint64_t disk_failed_read_us;

static enum io_kind last_naming = IO_CREATE; /* a directory sync counts as this kind */
static uint64_t no_space_us;

/* Whether a block of an earlier segment begins at this offset. */
static bool is_stale_block(const struct memory_file *file, size_t offset)
{
	uint64_t number;

	if (!wh_store_file_number(file->name, &number) || offset + WH_DISK_ALIGNMENT > file->bytes)
		return false;

	const struct wh_block_head *block = (const void *)(file->data + offset);

	return wh_block_head_is_sound(block) && block->at.segment != number;
}

bool disk_has_stale_blocks(void)
{
	WH_LIST_FOR_EACH(link, &disk.medium->files) {
		const struct memory_file *file = WH_CONTAINER_OF(link, struct memory_file, link);

		for (size_t at = 0; file->name[0] == 'l' && at < file->bytes;
		     at += WH_DISK_ALIGNMENT) {
			if (is_stale_block(file, at))
				return true;
		}
	}
	return false;
}

static bool has_compacted_record(const struct wh_disk_piece *piece)
{
	const struct wh_block_head *block = (const void *)piece->data;

	if (!wh_block_head_is_sound(block) || block->bytes > piece->bytes)
		return false;

	struct wh_bytes records = wh_block_records(block);

	for (const struct wh_record *record; (record = wh_record_next(&records)) != NULL;) {
		if (record->type == WH_RECORD_COMPACTED)
			return true;
	}
	return false;
}

static enum io_kind classify(const struct wh_disk_request *request)
{
	if (request->op == WH_DISK_READ)
		return IO_READ;
	if (request->op == WH_DISK_REMOVE)
		return IO_REMOVE;
	if (request->op == WH_DISK_SYNC_DIRECTORY)
		return last_naming;
	if (wh_bytes_start_with(wh_text(request->name), wh_text("checkpoint")))
		return IO_CHECKPOINT;
	if (request->op != WH_DISK_WRITE || !wh_block_head_is_sound((void *)request->pieces->data))
		return IO_CREATE;
	for (unsigned at = 0; at < request->piece_count; at++) {
		if (has_compacted_record(&request->pieces[at]))
			return IO_COMPACT;
	}
	return IO_APPEND;
}

static void cover_overwriting(const struct wh_disk_request *request)
{
	if (request->op != WH_DISK_WRITE || request->name[0] != 'l')
		return;

	const struct memory_file *file = memory_disk_find(&disk, request->name);

	if (wh_is_zero_fill(&request->pieces[request->piece_count - 1]))
		cover(EVENT_ZERO_FILL);
	if (file != NULL && is_stale_block(file, request->offset))
		cover(EVENT_OVERWRITING);
}

static void on_done(const struct disk_job *job)
{
	const struct wh_disk_request *request = job->request;

	if (request->op == WH_DISK_CREATE || request->op == WH_DISK_RENAME ||
	    request->op == WH_DISK_EXCHANGE)
		last_naming = job->label;
	if (request->result == -ENOSPC)
		no_space_us = run.now_us;
	if (job->is_blocking || request->op != WH_DISK_READ || request->result >= 0)
		return;
	EXPECT(request->result != -ENOENT, "%s was read when it was gone", request->name);
	disk_failed_read_us = run.now_us;
}

static void observe(struct memory_disk *source, enum disk_event event, struct disk_job *job)
{
	static const enum event counted_as[] = {
		[DISK_FAULT_INJECTED] = EVENT_FAULT,
		[DISK_FOUND_FULL] = EVENT_DISK_FULL,
		[DISK_SECTOR_LOST] = EVENT_SECTOR_LOST,
		[DISK_RENAME_LOST] = EVENT_RENAME_LOST,
	};

	(void)source;
	if (job == NULL) {
		cover(counted_as[event]);
	} else if (job->request->op == WH_DISK_COMPUTE) {
		if (event == DISK_JOB_DONE)
			cover(EVENT_COMPUTING);
	} else if (event == DISK_JOB_ADDED) {
		job->label = classify(job->request);
		cover_overwriting(job->request);
		if (!job->is_blocking)
			cover(EVENT_APPENDING + job->label);
	} else if (event == DISK_JOB_DONE) {
		on_done(job);
	} else if (event == DISK_JOB_ABANDONED) {
		cover(EVENT_CRASH_APPENDING + job->label);
	} else if (disk_watcher != NULL) {
		disk_watcher(job->label);
	}
}

uint64_t disk_full_until_us(void)
{
	return disk.faults.count > 0 ? WH_MAX(no_space_us, disk.faults.squeezed_until_us) : 0;
}

struct wh_disk *disk_start(void)
{
	disk.options = (struct disk_options){
		.observe = observe,
		.trace = run.verbose ? print_line : NULL,
		.ignores_then_sync = run.without_sync,
		.random = &run.random,
		.now_us = &run.now_us,
		.latency_bits = run.plan.disk_delay_bits,
		.requests_per_fault = run.plan.requests_per_fault,
		.squeeze_bytes = 2 * run.plan.free_bytes_min,
	};
	return &disk.disk;
}
