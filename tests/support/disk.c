/* The requests of the in-memory disk: their checks, their timing and their effects. */
#include "dataplane/lib/timer.h"
#include "dataplane/wal/crc32c.h"
#include "tests/support/private.h"

#define STALL_BITS 19
#define LATE_MEASUREMENTS 3 /* a percentage */
#define UNREAD_BYTE 0xdb

static struct memory_disk *disk_of(struct wh_disk *base)
{
	return WH_CONTAINER_OF(base, struct memory_disk, disk);
}

static bool is_name(const char name[WH_DISK_NAME_BYTES])
{
	return name[0] != 0 && memchr(name, 0, WH_DISK_NAME_BYTES) != NULL;
}

static void check_request(const struct wh_disk_request *request)
{
	enum wh_disk_op op = request->op;
	bool has_new_name = op == WH_DISK_RENAME || op == WH_DISK_EXCHANGE;

	REQUIRE((op == WH_DISK_SYNC_DIRECTORY || op == WH_DISK_COMPUTE || is_name(request->name)) &&
			(!has_new_name || is_name(request->new_name)),
		"a request has a bad name");
	if (op != WH_DISK_READ && op != WH_DISK_WRITE)
		return;
	REQUIRE(request->piece_count >= 1 &&
			request->piece_count <= (op == WH_DISK_READ ? 1 : WH_DISK_PIECES_MAX),
		"a request has %u pieces", request->piece_count);
	for (unsigned at = 0; at < request->piece_count; at++) {
		const struct wh_disk_piece *piece = &request->pieces[at];
		uint64_t bits = (uintptr_t)piece->data | piece->bytes | request->offset;

		REQUIRE(bits % WH_DISK_ALIGNMENT == 0, "a request for %s is not aligned",
			request->name);
	}
}

static size_t needed_bytes(const struct wh_disk_request *request, const struct memory_file *file)
{
	size_t end = request->offset;

	if (request->op == WH_DISK_CREATE)
		return request->bytes;
	if (request->op != WH_DISK_WRITE)
		return 0;
	for (unsigned at = 0; at < request->piece_count; at++)
		end += request->pieces[at].bytes;
	return end - WH_MIN(end, file->bytes);
}

/* Writes each sector with a chance of `percent`. */
static void write_pieces(struct memory_disk *disk, const struct wh_disk_request *request,
			 struct memory_file *file, unsigned percent)
{
	size_t offset = request->offset;

	for (unsigned at = 0; at < request->piece_count; at++) {
		const struct wh_disk_piece *piece = &request->pieces[at];
		size_t step = percent == 100 ? piece->bytes : SECTOR_BYTES;

		for (size_t done = 0; done < piece->bytes; done += step) {
			if (chance(disk, percent))
				memory_file_write(disk, file, offset + done,
						  wh_bytes_of(piece->data + done, step));
		}
		offset += piece->bytes;
	}
}

static int64_t read_piece(const struct wh_disk_request *request, const struct memory_file *file)
{
	size_t left = file->bytes - WH_MIN(request->offset, file->bytes);
	size_t bytes = WH_MIN(request->pieces->bytes, left);

	if (file->is_unreadable)
		return -EIO;
	if (bytes > 0)
		memcpy(request->pieces->data, file->data + request->offset, bytes);
	return (int64_t)bytes;
}

static int64_t apply(struct memory_disk *disk, const struct wh_disk_request *request,
		     struct memory_file *file)
{
	if (request->op == WH_DISK_READ)
		return read_piece(request, file);
	if (request->op == WH_DISK_CREATE)
		memory_disk_create(disk, request->name, request->bytes);
	else if (request->op == WH_DISK_WRITE)
		write_pieces(disk, request, file, 100);
	else if (request->op == WH_DISK_SYNC)
		files_sync(disk, file);
	else if (request->op == WH_DISK_SYNC_DIRECTORY)
		files_sync_directory(disk);
	else if (request->op == WH_DISK_EXCHANGE)
		files_exchange(disk, file, memory_disk_find(disk, request->new_name));
	else
		files_rename(disk, file, request->op == WH_DISK_RENAME ? request->new_name : "");
	return 0;
}

/* Returns false if the request needs a file that does not exist. */
static bool find_file(const struct memory_disk *disk, const struct wh_disk_request *request,
		      struct memory_file **file)
{
	if (request->op == WH_DISK_CREATE || request->op == WH_DISK_SYNC_DIRECTORY)
		return true;
	*file = memory_disk_find(disk, request->name);
	return *file != NULL && (request->op != WH_DISK_EXCHANGE ||
				 memory_disk_find(disk, request->new_name) != NULL);
}

/* A request that fails or is cut off may still have done all or some of its work. */
static void apply_partly(struct memory_disk *disk, const struct wh_disk_request *request)
{
	struct memory_file *file = NULL;

	if (request->op == WH_DISK_COMPUTE || disk->options.random == NULL ||
	    !find_file(disk, request, &file) || chance(disk, 40))
		return;
	if (request->op == WH_DISK_WRITE)
		write_pieces(disk, request, file, PICK(disk, 30, 90, 100));
	else if (request->op == WH_DISK_CREATE)
		memory_disk_create(disk, request->name, chance(disk, 50) ? request->bytes : 0);
	else if (request->op != WH_DISK_READ)
		apply(disk, request, file);
}

static int64_t apply_or_fail(struct memory_disk *disk, const struct wh_disk_request *request)
{
	struct memory_file *file = NULL;

	if (disk->requests_left == 0)
		return -ENOSPC;
	disk->requests_left--;
	if (request->op == WH_DISK_EXCHANGE && disk->options.is_basic)
		return -EINVAL;
	disk->changes += request->op != WH_DISK_READ && request->op != WH_DISK_SYNC &&
			 request->op != WH_DISK_SYNC_DIRECTORY;
	if (!find_file(disk, request, &file))
		return -ENOENT;

	int error = faults_draw(disk, needed_bytes(request, file));

	if (error == 0)
		return apply(disk, request, file);
	apply_partly(disk, request);
	return error;
}

static int64_t sync_after_write(struct memory_disk *disk, const struct wh_disk_request *request)
{
	struct memory_file *file = memory_disk_find(disk, request->name);
	int error = faults_draw(disk, 0);

	if (file != NULL && !disk->options.ignores_then_sync && (error == 0 || chance(disk, 30)))
		files_sync(disk, file);
	return error;
}

/* A digest of what the submitter must not change while the request is in flight. */
static uint64_t digest_of(const struct wh_disk_request *request)
{
	uint64_t digest = wh_crc32c(wh_text(request->name)) + request->offset + request->op;

	for (unsigned at = 0; request->op == WH_DISK_WRITE && at < request->piece_count; at++)
		digest +=
			wh_crc32c(wh_bytes_of(request->pieces[at].data, request->pieces[at].bytes));
	return digest;
}

static struct disk_job *add_job(struct memory_disk *disk, struct wh_disk_request *request,
				bool is_blocking)
{
	struct disk_job *job = disk->jobs;

	check_request(request);
	REQUIRE(disk->job_count < DISK_JOBS_MAX, "there are too many requests in flight");
	for (; job < disk->jobs + disk->job_count; job++)
		REQUIRE(job->request != request, "a request was submitted while in flight");
	/* Poison exposes the use of unread bytes. Plain blocking reads skip it, for speed. */
	if (request->op == WH_DISK_READ && (!is_blocking || disk->options.random != NULL))
		memset(request->pieces->data, UNREAD_BYTE, request->pieces->bytes);
	*job = (struct disk_job){ request, is_blocking, .due_us = WH_NEVER };
	job->digest = is_blocking ? 0 : digest_of(request);
	disk->job_count++;
	notify(disk, DISK_JOB_ADDED, job);
	return job;
}

/* Takes one step. Returns true if that was the last, and the job is gone. */
static bool advance(struct memory_disk *disk, struct disk_job *job)
{
	static const char *const names[] = { "create", "read",   "write",          "sync",
					     "rename", "remove", "sync directory", "exchange" };
	struct wh_disk_request *request = job->request;

	notify(disk, DISK_JOB_STEP, job);
	if (job->step == JOB_REPORT) {
		REQUIRE(job->is_blocking || digest_of(request) == job->digest,
			"a request for %s changed in flight", request->name);
		request->result = job->result;
		notify(disk, DISK_JOB_DONE, job);
		*job = disk->jobs[--disk->job_count];
		return true;
	}
	if (request->op == WH_DISK_COMPUTE) {
		request->compute(request);
		job->step = JOB_REPORT;
		return false;
	}
	job->result = (job->step == JOB_APPLY ? apply_or_fail : sync_after_write)(disk, request);
	TRACE(disk, "disk: %s %s at %lu: %ld",
	      job->step == JOB_SYNC ? "then sync" : names[request->op], request->name,
	      request->offset, job->result);

	bool syncs = request->op == WH_DISK_WRITE && request->then_sync && job->result == 0;

	job->step = job->step == JOB_APPLY && syncs ? JOB_SYNC : JOB_REPORT;
	return false;
}

/* Every order of magnitude of the latency is equally likely. */
static uint64_t draw_due_us(const struct memory_disk *disk)
{
	unsigned bits = draw(disk, 200) == 0 ? STALL_BITS : disk->options.latency_bits;

	return now_us(disk) + draw(disk, wh_bit(draw(disk, bits + 1)));
}

static struct disk_job *earliest_job(struct memory_disk *disk)
{
	struct disk_job *earliest = disk->jobs;

	for (struct disk_job *job = disk->jobs; job < disk->jobs + disk->job_count; job++) {
		if (job->due_us < earliest->due_us)
			earliest = job;
	}
	return earliest;
}

uint64_t memory_disk_due_us(struct memory_disk *disk)
{
	return disk->job_count > 0 && !disk->is_hung ? earliest_job(disk)->due_us : WH_NEVER;
}

static void submit(struct wh_disk *base, struct wh_disk_request *request)
{
	add_job(disk_of(base), request, false);
}

static bool poll_disk(struct wh_disk *base)
{
	struct memory_disk *disk = disk_of(base);
	bool worked = false;

	while (memory_disk_due_us(disk) <= now_us(disk)) {
		struct disk_job *job = earliest_job(disk);
		struct wh_disk_request *request = job->request;

		if (advance(disk, job)) {
			request->done(request);
			worked = true;
		} else {
			job->due_us = draw_due_us(disk);
		}
	}
	for (struct disk_job *job = disk->jobs; job < disk->jobs + disk->job_count; job++) {
		if (job->due_us == WH_NEVER) {
			job->due_us = draw_due_us(disk);
			worked = true;
		}
	}
	return worked;
}

static int measure(struct wh_disk *base, struct wh_disk_space *space)
{
	struct memory_disk *disk = disk_of(base);
	size_t capacity = memory_disk_capacity_bytes(disk), used = memory_disk_used_bytes(disk);
	struct wh_disk_space now = { capacity - WH_MIN(used, capacity), capacity };

	*space = now;
	if (disk->options.random != NULL && disk->measured.total_bytes > 0) {
		*space = disk->measured;
		space->is_stale = true;
		space->is_repeated = chance(disk, LATE_MEASUREMENTS);
	}
	if (!space->is_repeated)
		disk->measured = now;
	return faults_draw(disk, 0);
}

static int list(struct wh_disk *base, wh_disk_name_fn *found, void *context)
{
	int error = faults_draw(disk_of(base), 0);

	if (error == 0)
		files_list(disk_of(base), found, context);
	return error;
}

static void run(struct wh_disk *base, struct wh_disk_request *request)
{
	struct disk_job *job = add_job(disk_of(base), request, true);

	while (!advance(disk_of(base), job))
		continue;
}

static uint64_t length(struct wh_disk *base, const char *name)
{
	const struct memory_file *file = memory_disk_find(disk_of(base), name);

	return file != NULL && !disk_of(base)->options.is_basic ? file->bytes : 0;
}

void memory_disk_reset(struct memory_disk *disk, struct disk_options options)
{
	static const struct wh_disk_ops ops = { submit, poll_disk, measure, list, run, length };

	disk->disk = (struct wh_disk){ &ops, "memory" };
	disk->options = options;
	disk->faults = (struct disk_faults){ 0 };
	disk->requests_left = SIZE_MAX;
	disk->changes = disk->job_count = 0;
	disk->is_hung = false;
	disk->measured = (struct wh_disk_space){ 0 };
	files_reset(disk);
}

void memory_disk_abandon(struct memory_disk *disk)
{
	disk->measured = (struct wh_disk_space){ 0 };
	for (; disk->job_count > 0; disk->job_count--) {
		struct disk_job *job = &disk->jobs[draw(disk, disk->job_count)];

		notify(disk, DISK_JOB_ABANDONED, job);
		if (job->step == JOB_APPLY)
			apply_partly(disk, job->request);
		*job = disk->jobs[disk->job_count - 1];
	}
}
