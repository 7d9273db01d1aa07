/* The steps of each verb. Those in brackets are left out where they are not needed.
 *
 *     CREATE          replace, open, [drop cache], allocate, [transfer zeroes], [undo]
 *     READ, WRITE     [open, [drop cache]], transfer until all is moved
 *     SYNC            [open, [drop cache]], sync
 *     the others      one step
 *
 * Each job ends by closing the descriptors that are no longer wanted, so a removed file's space is
 * back by the time its request is done. */
#include <errno.h>
#include <fcntl.h>

#include "dataplane/base/assert.h"
#include "drivers/uring/private.h"

#define FILE_MODE 0600

static _Alignas(WH_DISK_ALIGNMENT) uint8_t zeroes[64 * WH_KIB];

/* Every entry is handed to a helper thread. Even an operation that the kernel can start without
 * waiting pins or copies all its pages first, and would do so on the polling core. */
static void add_entry(struct wh_uring *uring, struct wh_uring_job *job, struct io_uring_sqe *entry,
		      unsigned flags)
{
	io_uring_sqe_set_flags(entry, IOSQE_ASYNC | flags);
	io_uring_sqe_set_data64(entry, (uint64_t)(job - uring->jobs) << 1 | job->awaited++);
}

static struct io_uring_sqe *next_entry(struct wh_uring *uring)
{
	struct io_uring_sqe *entry = io_uring_get_sqe(&uring->ring);

	WH_ASSERT(entry != NULL);
	return entry;
}

static void begin_unlink(struct wh_uring *uring, struct wh_uring_job *job, enum wh_uring_step step)
{
	struct io_uring_sqe *entry = next_entry(uring);

	job->step = step;
	io_uring_prep_unlinkat(entry, uring->directory.fd, job->request->name, 0);
	add_entry(uring, job, entry, 0);
}

static void begin_rename(struct wh_uring *uring, struct wh_uring_job *job)
{
	struct io_uring_sqe *entry = next_entry(uring);

	job->step = WH_STEP_RENAME;
	io_uring_prep_renameat(entry, uring->directory.fd, job->request->name, uring->directory.fd,
			       job->request->new_name, 0);
	add_entry(uring, job, entry, 0);
}

static void begin_open(struct wh_uring *uring, struct wh_uring_job *job, bool direct)
{
	struct io_uring_sqe *entry = next_entry(uring);
	bool creates = job->request->verb == WH_DISK_CREATE;

	job->step = WH_STEP_OPEN;
	job->tried_direct = direct;
	io_uring_prep_openat(entry, uring->directory.fd, job->request->name,
			     O_RDWR | O_CLOEXEC | (creates ? O_CREAT | O_TRUNC : 0) |
				     (direct ? O_DIRECT : 0),
			     creates ? FILE_MODE : 0);
	add_entry(uring, job, entry, 0);
}

/* After a failed sync, the cache can hold pages that count as clean and are not on the disk. */
static void begin_drop_cache(struct wh_uring *uring, struct wh_uring_job *job)
{
	struct io_uring_sqe *entry = next_entry(uring);

	job->step = WH_STEP_DROP_CACHE;
	io_uring_prep_fadvise(entry, job->file->fd, 0, 0, POSIX_FADV_DONTNEED);
	add_entry(uring, job, entry, 0);
}

static void begin_allocate(struct wh_uring *uring, struct wh_uring_job *job)
{
	struct io_uring_sqe *entry = next_entry(uring);

	job->step = WH_STEP_ALLOCATE;
	io_uring_prep_fallocate(entry, job->file->fd, 0, 0, (off_t)job->request->bytes);
	add_entry(uring, job, entry, 0);
}

static void add_sync(struct wh_uring *uring, struct wh_uring_job *job)
{
	struct io_uring_sqe *entry = next_entry(uring);

	if (job->file != NULL)
		io_uring_prep_fsync(entry, job->file->fd, IORING_FSYNC_DATASYNC);
	else
		io_uring_prep_fsync(entry, uring->directory.fd, 0);
	add_entry(uring, job, entry, 0);
}

static void begin_sync(struct wh_uring *uring, struct wh_uring_job *job)
{
	job->step = WH_STEP_SYNC;
	add_sync(uring, job);
}

static void close_or_finish(struct wh_uring *uring, struct wh_uring_job *job)
{
	int fd = wh_open_files_take_unwanted(&uring->files);

	if (fd < 0) {
		wh_list_append(&uring->finished, &job->request->link);
		job->request = NULL;
		uring->jobs_running--;
		return;
	}

	struct io_uring_sqe *entry = next_entry(uring);

	job->step = WH_STEP_CLOSE;
	io_uring_prep_close(entry, fd);
	add_entry(uring, job, entry, 0);
}

static void conclude(struct wh_uring *uring, struct wh_uring_job *job, int64_t result)
{
	job->request->result = result;
	if (job->file != NULL)
		wh_open_file_leave(job->file);
	/* A failed fallocate may keep what it got, which is all that the disk had left. */
	if (job->request->verb == WH_DISK_CREATE && result < 0)
		begin_unlink(uring, job, WH_STEP_UNDO);
	else
		close_or_finish(uring, job);
}

/* Points the vectors at what has not been moved yet, and returns how many that takes. */
static unsigned aim(struct wh_uring_job *job)
{
	const struct wh_disk_request *request = job->request;
	uint64_t skip = job->moved_bytes;
	unsigned count = 0;

	if (request->verb == WH_DISK_CREATE) {
		for (; skip < request->bytes && count < WH_DISK_PIECES_MAX; skip += sizeof(zeroes))
			job->vectors[count++] =
				(struct iovec){ zeroes,
						WH_MIN(request->bytes - skip, sizeof(zeroes)) };
		return count;
	}
	WH_ASSERT(request->piece_count <= WH_DISK_PIECES_MAX);
	for (unsigned at = 0; at < request->piece_count; at++) {
		struct wh_disk_piece piece = request->pieces[at];

		if (skip < piece.bytes)
			job->vectors[count++] =
				(struct iovec){ piece.data + skip, piece.bytes - skip };
		skip -= WH_MIN(skip, piece.bytes);
	}
	return count;
}

static bool links_sync(const struct wh_disk_request *request)
{
	return request->verb == WH_DISK_WRITE && request->then_sync;
}

/* Returns false if nothing is left to move. */
static bool begin_transfer(struct wh_uring *uring, struct wh_uring_job *job)
{
	const struct wh_disk_request *request = job->request;
	uint64_t offset =
		(request->verb == WH_DISK_CREATE ? 0 : request->offset) + job->moved_bytes;
	unsigned count = aim(job);

	if (count == 0)
		return false;

	struct io_uring_sqe *entry = next_entry(uring);

	job->step = WH_STEP_TRANSFER;
	if (request->verb == WH_DISK_READ)
		io_uring_prep_readv(entry, job->file->fd, job->vectors, count, offset);
	else
		io_uring_prep_writev(entry, job->file->fd, job->vectors, count, offset);
	add_entry(uring, job, entry, links_sync(request) ? IOSQE_IO_LINK : 0);
	if (links_sync(request))
		add_sync(uring, job);
	return true;
}

static void after_transfer(struct wh_uring *uring, struct wh_uring_job *job)
{
	bool reads = job->request->verb == WH_DISK_READ;
	int32_t moved = job->results[0], synced = links_sync(job->request) ? job->results[1] : 0;

	if (moved < 0) {
		conclude(uring, job, moved);
		return;
	}
	job->moved_bytes += (uint64_t)moved;
	if (reads) {
		/* A direct read stops within a sector only at the end of the file. */
		bool at_end = moved == 0 ||
			      (!uring->buffered && job->moved_bytes % WH_DISK_ALIGNMENT != 0);

		if (at_end || !begin_transfer(uring, job))
			conclude(uring, job, (int64_t)job->moved_bytes);
	} else if (moved == 0) {
		conclude(uring, job, -EIO);
	} else if ((synced < 0 && synced != -ECANCELED) || !begin_transfer(uring, job)) {
		/* A short write cancels its sync. One that ran and failed is never tried again: the
		 * kernel may have dropped the pages, and would then report success. */
		conclude(uring, job, synced);
	}
}

static void work_on_file(struct wh_uring *uring, struct wh_uring_job *job)
{
	const struct wh_disk_request *request = job->request;

	if (request->verb == WH_DISK_CREATE && request->bytes > 0)
		begin_allocate(uring, job);
	else if (request->verb != WH_DISK_SYNC && begin_transfer(uring, job))
		return;
	else if (request->verb == WH_DISK_SYNC || links_sync(request))
		begin_sync(uring, job);
	else
		conclude(uring, job, 0);
}

static void use_file(struct wh_uring *uring, struct wh_uring_job *job)
{
	job->file = wh_open_files_use(&uring->files, job->request->name);
	if (job->file->fd >= 0)
		work_on_file(uring, job);
	else
		begin_open(uring, job, !uring->buffered);
}

static void after_open(struct wh_uring *uring, struct wh_uring_job *job, int32_t result)
{
	if (result == -EINVAL && job->tried_direct) {
		begin_open(uring, job, false);
	} else if (result < 0) {
		conclude(uring, job, result);
	} else if (job->tried_direct) {
		job->file->fd = result;
		work_on_file(uring, job);
	} else {
		uring->buffered = true;
		job->file->fd = result;
		begin_drop_cache(uring, job);
	}
}

/* Names are forgotten after they change, as a file may be opened under one until then. */
static void advance(struct wh_uring *uring, struct wh_uring_job *job)
{
	const struct wh_disk_request *request = job->request;
	int32_t result = job->results[0];

	switch (job->step) {
	case WH_STEP_REPLACE:
		wh_open_files_forget(&uring->files, request->name);
		use_file(uring, job);
		break;
	case WH_STEP_OPEN:
		after_open(uring, job, result);
		break;
	case WH_STEP_DROP_CACHE:
		work_on_file(uring, job);
		break;
	case WH_STEP_ALLOCATE:
		if (result != -EOPNOTSUPP || !begin_transfer(uring, job))
			conclude(uring, job, result);
		break;
	case WH_STEP_TRANSFER:
		after_transfer(uring, job);
		break;
	case WH_STEP_SYNC:
		conclude(uring, job, result);
		break;
	case WH_STEP_RENAME:
		wh_open_files_forget(&uring->files, request->new_name);
		/* fall through */
	case WH_STEP_REMOVE:
		wh_open_files_forget(&uring->files, request->name);
		conclude(uring, job, result);
		break;
	case WH_STEP_UNDO:
		wh_open_files_forget(&uring->files, request->name);
		/* fall through */
	case WH_STEP_CLOSE:
		close_or_finish(uring, job);
		break;
	}
}

void wh_uring_job_complete(struct wh_uring *uring, uint64_t user_data, int32_t result)
{
	struct wh_uring_job *job = &uring->jobs[user_data >> 1];

	job->results[user_data & 1] = result;
	if (--job->awaited == 0)
		advance(uring, job);
}

void wh_uring_job_start(struct wh_uring *uring, struct wh_disk_request *request)
{
	struct wh_uring_job *job = uring->jobs;

	WH_ASSERT(uring->jobs_running < WH_URING_JOBS_MAX);
	while (job->request != NULL)
		job++;
	uring->jobs_running++;
	job->request = request;
	job->file = NULL;
	job->moved_bytes = 0;
	switch (request->verb) {
	case WH_DISK_CREATE:
		begin_unlink(uring, job, WH_STEP_REPLACE);
		break;
	case WH_DISK_READ:
	case WH_DISK_WRITE:
	case WH_DISK_SYNC:
		use_file(uring, job);
		break;
	case WH_DISK_RENAME:
		begin_rename(uring, job);
		break;
	case WH_DISK_REMOVE:
		begin_unlink(uring, job, WH_STEP_REMOVE);
		break;
	case WH_DISK_SYNC_DIRECTORY:
		begin_sync(uring, job);
		break;
	}
}
