/* The ring: setting it up, and passing requests to jobs and back. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataplane/base/assert.h"
#include "drivers/uring/private.h"

/* More than the store has reads in flight, so that a write never waits for a helper. */
#define HELPERS_MAX 20

static const int operations_needed[] = {
	IORING_OP_OPENAT,    IORING_OP_CLOSE,    IORING_OP_READV,
	IORING_OP_WRITEV,    IORING_OP_FSYNC,    IORING_OP_FADVISE,
	IORING_OP_FALLOCATE, IORING_OP_RENAMEAT, IORING_OP_UNLINKAT,
};

static struct wh_uring *uring_of(const struct wh_disk *disk)
{
	return WH_CONTAINER_OF(disk, struct wh_uring, disk);
}

/* Entries that the kernel has no room for stay in the ring until the next time. */
static void enter(struct wh_uring *uring, unsigned completions_awaited)
{
	int result = io_uring_submit_and_wait(&uring->ring, completions_awaited);

	if (result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY &&
	    result != -ENOMEM)
		WH_PANIC("io_uring_enter has failed");
}

static bool reap(struct wh_uring *uring)
{
	struct io_uring_cqe *completion;
	unsigned count = 0;

	/* It ends, as no job's next step is submitted in here. */
	for (; io_uring_peek_cqe(&uring->ring, &completion) == 0; count++) {
		wh_uring_job_complete(uring, completion->user_data, completion->res);
		io_uring_cqe_seen(&uring->ring, completion);
	}
	return count > 0;
}

static void finish_jobs(struct wh_uring *uring)
{
	while (uring->jobs_running > 0) {
		enter(uring, 1);
		reap(uring);
	}
}

static void submit(struct wh_disk *disk, struct wh_disk_request *request)
{
	wh_list_append(&uring_of(disk)->waiting, &request->link);
}

static bool can_start(const struct wh_uring *uring)
{
	return !wh_list_empty(&uring->waiting) && uring->jobs_running < WH_URING_JOBS_MAX;
}

static bool poll_disk(struct wh_disk *disk)
{
	struct wh_uring *uring = uring_of(disk);
	bool worked = uring->jobs_running > 0 && reap(uring);

	for (; !wh_list_empty(&uring->finished); worked = true) {
		struct wh_disk_request *request =
			WH_LIST_POP(&uring->finished, struct wh_disk_request, link);

		request->done(request);
	}
	for (; can_start(uring); worked = true)
		wh_uring_job_start(uring,
				   WH_LIST_POP(&uring->waiting, struct wh_disk_request, link));
	if (io_uring_sq_ready(&uring->ring) > 0)
		enter(uring, 0);
	return worked;
}

static void run(struct wh_disk *disk, struct wh_disk_request *request)
{
	struct wh_uring *uring = uring_of(disk);

	finish_jobs(uring);
	wh_uring_job_start(uring, request);
	finish_jobs(uring);
	wh_list_remove(&request->link);
}

static int measure(struct wh_disk *disk, struct wh_disk_space *space)
{
	return wh_directory_measure(&uring_of(disk)->directory, space);
}

static int list(struct wh_disk *disk, wh_disk_name_fn *found, void *context)
{
	return wh_directory_list(&uring_of(disk)->directory, found, context);
}

static uint64_t length(struct wh_disk *disk, const char *name)
{
	struct stat status;

	return fstatat(uring_of(disk)->directory.fd, name, &status, 0) == 0
		       ? (uint64_t)status.st_size
		       : 0;
}

static const struct wh_disk_ops ops = {
	.submit = submit,
	.poll = poll_disk,
	.measure = measure,
	.list = list,
	.run = run,
	.length = length,
};

static bool has_operations(struct io_uring *ring)
{
	struct io_uring_probe *probe = io_uring_get_probe_ring(ring);
	bool has_all = probe != NULL;

	for (size_t at = 0; has_all && at < WH_COUNT_OF(operations_needed); at++)
		has_all = io_uring_opcode_supported(probe, operations_needed[at]);
	io_uring_free_probe(probe);
	return has_all;
}

static const char *advice_for(int error)
{
	switch (error) {
	case EPERM:
	case EACCES:
	case ENOSYS:
		return "this system forbids it: allow io_uring_setup, io_uring_enter and "
		       "io_uring_register in the seccomp profile (Docker's default denies them), "
		       "and "
		       "set the sysctl kernel.io_uring_disabled to 0";
	case EOPNOTSUPP:
		return "use Linux 5.15 or later, with io_uring_register allowed";
	default:
		return "raise ulimit -l and ulimit -n";
	}
}

static bool open_ring(struct io_uring *ring, char *error, size_t error_bytes)
{
	/* A completion then raises a flag that the next poll sees, and interrupts no core. */
	int result = io_uring_queue_init(WH_URING_ENTRIES, ring,
					 IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG);

	if (result == -EINVAL) /* before Linux 5.19 */
		result = io_uring_queue_init(WH_URING_ENTRIES, ring, 0);
	if (result == 0 && !has_operations(ring)) {
		io_uring_queue_exit(ring);
		result = -EOPNOTSUPP;
	}
	if (result != 0)
		snprintf(error, error_bytes,
			 "cannot use io_uring, which --data-dir needs: %s; %s; or run without "
			 "--data-dir, and keep nothing on disk",
			 strerror(-result), advice_for(-result));
	return result == 0;
}

struct wh_disk *wh_uring_open(const char *path, char *error, size_t error_bytes)
{
	struct wh_uring *uring = calloc(1, sizeof(*uring));

	if (uring == NULL) {
		snprintf(error, error_bytes, "cannot open %s: %s", path, strerror(errno));
		return NULL;
	}
	if (!open_ring(&uring->ring, error, error_bytes))
		goto free_uring;
	if (!wh_directory_open(&uring->directory, path, error, error_bytes))
		goto close_ring;
	uring->disk = (struct wh_disk){ &ops, path };
	wh_list_init(&uring->waiting);
	wh_list_init(&uring->finished);
	wh_open_files_init(&uring->files);
	return &uring->disk;

close_ring:
	io_uring_queue_exit(&uring->ring);
free_uring:
	free(uring);
	return NULL;
}

void wh_uring_destroy(struct wh_disk *disk)
{
	struct wh_uring *uring = uring_of(disk);

	finish_jobs(uring);
	io_uring_queue_exit(&uring->ring);
	for (size_t at = 0; at < WH_COUNT_OF(uring->files.all); at++) {
		if (uring->files.all[at].fd >= 0)
			close(uring->files.all[at].fd);
	}
	wh_directory_close(&uring->directory);
	free(uring);
}

void wh_uring_attach(struct wh_disk *disk, const cpu_set_t *helper_cpus)
{
	struct wh_uring *uring = uring_of(disk);
	unsigned helpers_max[] = { HELPERS_MAX, HELPERS_MAX }; /* for files, and for all else */
	struct io_uring_cqe *completion;

	/* A thread has no pool of helpers to configure until it has submitted something. */
	WH_ASSERT(uring->jobs_running == 0);
	io_uring_prep_nop(io_uring_get_sqe(&uring->ring));
	do
		enter(uring, 1);
	while (io_uring_peek_cqe(&uring->ring, &completion) != 0);
	io_uring_cqe_seen(&uring->ring, completion);

	/* Where these fail, the kernel's defaults are slower but as correct. */
	io_uring_register_iowq_aff(&uring->ring, sizeof(*helper_cpus), helper_cpus);
	io_uring_register_iowq_max_workers(&uring->ring, helpers_max);
}

void wh_uring_detach(struct wh_disk *disk)
{
	finish_jobs(uring_of(disk));
}

int wh_uring_fd(const struct wh_disk *disk)
{
	return uring_of(disk)->ring.ring_fd;
}

bool wh_uring_is_busy(const struct wh_disk *disk)
{
	return uring_of(disk)->jobs_running > 0;
}

bool wh_uring_needs_poll(const struct wh_disk *disk)
{
	const struct wh_uring *uring = uring_of(disk);

	return can_start(uring) || !wh_list_empty(&uring->finished) ||
	       io_uring_sq_ready(&uring->ring) > 0;
}
