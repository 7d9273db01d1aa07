#include "tests/sim/disk/disk.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "dataplane/lib/timer.h"
#include "dataplane/wal/format.h"
#include "tests/sim/coverage.h"
#include "tests/sim/disk/faults.h"
#include "tests/sim/disk/files.h"
#include "tests/sim/disk/verbs.h"

#define JOBS_MAX 4096
#define STALL_BITS 19
#define UNREAD_BYTE 0xdb

static_assert(EVENT_LOGGING + CHORE_READING == EVENT_READING &&
		      EVENT_CRASH_LOGGING + CHORE_READING == EVENT_CRASH_READING,
	      "a chore is added to the first of its events");

enum step {
	PERFORM,
	SYNC,
	REPORT
};

struct job {
	struct wh_disk_request *request;
	enum chore chore;
	enum step step;
	uint64_t due_us; /* WH_NEVER until a poll starts it */
	uint64_t digest;
	int64_t result;
};

static struct job jobs[JOBS_MAX];
static size_t job_count;
static disk_watch_fn *watcher;
static uint64_t failed_read_us;
static bool is_hung;
static enum chore last_naming = CHORE_CREATING; /* what a sync of the directory is taken to serve */

static bool has_rewritten_record(const struct wh_disk_piece *piece)
{
	const struct wh_block_head *block = (const void *)piece->data;

	if (!wh_block_head_is_sound(block) || block->bytes > piece->bytes)
		return false;

	struct wh_bytes records = wh_block_records(block);

	for (const struct wh_record *record; (record = wh_record_next(&records)) != NULL;) {
		if (record->type == WH_RECORD_REWRITTEN)
			return true;
	}
	return false;
}

static enum chore chore_of(const struct wh_disk_request *request)
{
	if (request->verb == WH_DISK_READ)
		return CHORE_READING;
	if (request->verb == WH_DISK_REMOVE)
		return CHORE_REMOVING;
	if (request->verb == WH_DISK_SYNC_DIRECTORY)
		return last_naming;
	if (wh_bytes_start_with(wh_text(request->name), wh_text("checkpoint")))
		return CHORE_CHECKPOINTING;
	if (request->verb != WH_DISK_WRITE ||
	    !wh_block_head_is_sound((void *)request->pieces->data))
		return CHORE_CREATING;
	for (unsigned at = 0; at < request->piece_count; at++) {
		if (has_rewritten_record(&request->pieces[at]))
			return CHORE_CLEANING;
	}
	return CHORE_LOGGING;
}

/* Of all that the broker must leave alone while the request is the disk's. */
static uint64_t digest_of(const struct wh_disk_request *request)
{
	uint64_t digest = digest_bytes(wh_text(request->name)) + request->offset + request->verb;

	for (unsigned at = 0; request->verb == WH_DISK_WRITE && at < request->piece_count; at++)
		digest += digest_bytes(
			wh_bytes_of(request->pieces[at].data, request->pieces[at].bytes));
	return digest;
}

static struct job *add_job(struct wh_disk_request *request)
{
	verb_check(request);
	EXPECT(job_count < JOBS_MAX, "there are too many requests in flight");
	for (size_t at = 0; at < job_count; at++)
		EXPECT(jobs[at].request != request, "a request was submitted while in flight");
	if (request->verb == WH_DISK_READ)
		memset(request->pieces->data, UNREAD_BYTE, request->pieces->bytes);
	jobs[job_count] =
		(struct job){ request, chore_of(request), PERFORM, WH_NEVER, digest_of(request) };
	return &jobs[job_count++];
}

static void submit(struct wh_disk *disk, struct wh_disk_request *request)
{
	(void)disk;
	cover(EVENT_LOGGING + add_job(request)->chore);
}

static void trace(const struct job *job)
{
	static const char *const verbs[] = { "create", "read",   "write",          "sync",
					     "rename", "remove", "sync directory", "exchange" };
	const struct wh_disk_request *request = job->request;

	TRACE("disk: %s %s at %lu: %ld", job->step == SYNC ? "then sync" : verbs[request->verb],
	      request->name, request->offset, job->result);
}

/* Takes one step. Returns whether that was the last, and the job is gone. */
static bool advance(struct job *job)
{
	struct wh_disk_request *request = job->request;

	if (watcher != NULL)
		watcher(job->chore);
	if (job->step == REPORT) {
		if (request->verb == WH_DISK_CREATE || request->verb == WH_DISK_RENAME ||
		    request->verb == WH_DISK_EXCHANGE)
			last_naming = job->chore;
		EXPECT(digest_of(request) == job->digest, "a request for %s changed in flight",
		       request->name);
		request->result = job->result;
		*job = jobs[--job_count];
		return true;
	}
	job->result = job->step == PERFORM ? verb_perform(request) : verb_sync(request);
	trace(job);

	bool syncs = request->verb == WH_DISK_WRITE && request->then_sync && job->result == 0;

	job->step = job->step == PERFORM && syncs ? SYNC : REPORT;
	return false;
}

static uint64_t draw_due_us(void)
{
	return run.now_us + draw_magnitude(draw(200) == 0 ? STALL_BITS : run.plan.disk_delay_bits);
}

static struct job *earliest_job(void)
{
	struct job *earliest = NULL;

	for (struct job *job = jobs; job < jobs + job_count; job++) {
		if (earliest == NULL || job->due_us < earliest->due_us)
			earliest = job;
	}
	return earliest;
}

void disk_hang(bool hangs)
{
	TRACE("disk: it %s", hangs ? "hangs" : "answers again");
	is_hung = hangs;
}

uint64_t disk_due_us(void)
{
	return job_count > 0 && !is_hung ? earliest_job()->due_us : WH_NEVER;
}

static bool poll_disk(struct wh_disk *disk)
{
	bool worked = false;

	(void)disk;
	while (disk_due_us() <= run.now_us) {
		struct job *job = earliest_job();
		struct wh_disk_request *request = job->request;

		if (!advance(job)) {
			job->due_us = draw_due_us();
			continue;
		}
		EXPECT(request->result != -ENOENT || request->verb != WH_DISK_READ,
		       "%s was read when it was gone", request->name);
		if (request->verb == WH_DISK_READ && request->result < 0)
			failed_read_us = run.now_us;
		request->done(request);
		worked = true;
	}
	for (struct job *job = jobs; job < jobs + job_count; job++) {
		if (job->due_us == WH_NEVER) {
			job->due_us = draw_due_us();
			worked = true;
		}
	}
	return worked;
}

static int measure(struct wh_disk *disk, struct wh_disk_space *space)
{
	size_t capacity = faults_capacity_bytes(), used = files_used_bytes();

	(void)disk;
	*space = (struct wh_disk_space){ capacity - WH_MIN(used, capacity), capacity };
	return faults_draw(0);
}

static int list(struct wh_disk *disk, wh_disk_name_fn *found, void *context)
{
	int error = faults_draw(0);

	(void)disk;
	if (error == 0)
		files_list(found, context);
	return error;
}

static void run_now(struct wh_disk *disk, struct wh_disk_request *request)
{
	struct job *job = add_job(request);

	(void)disk;
	while (!advance(job))
		continue;
}

static uint64_t length(struct wh_disk *disk, const char *name)
{
	(void)disk;
	return files_find(name) != NULL ? files_find(name)->bytes : 0;
}

struct wh_disk *disk_start(void)
{
	static const struct wh_disk_ops ops = { submit, poll_disk, measure, list, run_now, length };
	static struct wh_disk disk = { &ops, "simulated" };

	return &disk;
}

void disk_watch(disk_watch_fn *watch)
{
	watcher = watch;
}

uint64_t disk_failed_read_us(void)
{
	return failed_read_us;
}

void disk_abandon(void)
{
	for (; job_count > 0; job_count--) {
		struct job *job = &jobs[draw(job_count)];

		cover(EVENT_CRASH_LOGGING + job->chore);
		if (job->step == PERFORM)
			verb_botch(job->request);
		*job = jobs[job_count - 1];
	}
}
