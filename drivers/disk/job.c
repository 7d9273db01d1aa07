/* The state machine that turns each disk operation into system calls. Steps in brackets are skipped
 * where they are not needed.
 *
 *     CREATE          replace, open, [drop cache], allocate, [transfer zeroes], [undo]
 *     READ, WRITE     [open, [drop cache]], transfer until all is moved
 *     SYNC            [open, [drop cache]], sync
 *     the others      one step
 *
 * Each job ends by closing the descriptors that the cache evicts, so a removed file's space is free
 * by the time its request completes. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "dataplane/lib/assert.h"
#include "drivers/disk/private.h"

static _Alignas(WH_DISK_ALIGNMENT) uint8_t zeroes[64 * WH_KIB];

static void begin(struct wh_disk_driver *driver, struct wh_disk_job *job, enum wh_disk_step step,
		  struct wh_disk_call call)
{
	job->step = step;
	job->call = call;
	driver->backend->start(driver, (unsigned)(job - driver->jobs));
}

static struct wh_disk_call call_by_name(const struct wh_disk_driver *driver,
					const struct wh_disk_job *job, enum wh_disk_call_kind kind)
{
	return (struct wh_disk_call){ kind, driver->directory.fd, .name = job->request->name,
				      .new_name = job->request->new_name };
}

static void begin_unlink(struct wh_disk_driver *driver, struct wh_disk_job *job,
			 enum wh_disk_step step)
{
	begin(driver, job, step, call_by_name(driver, job, WH_CALL_UNLINK));
}

static void begin_rename(struct wh_disk_driver *driver, struct wh_disk_job *job)
{
	struct wh_disk_call call = call_by_name(driver, job, WH_CALL_RENAME);

	call.flags = job->request->op == WH_DISK_EXCHANGE ? RENAME_EXCHANGE : 0;
	begin(driver, job, WH_STEP_RENAME, call);
}

static void begin_open(struct wh_disk_driver *driver, struct wh_disk_job *job, bool direct)
{
	struct wh_disk_call call = call_by_name(driver, job, WH_CALL_OPEN);
	bool creates = job->request->op == WH_DISK_CREATE;

	call.flags =
		O_RDWR | O_CLOEXEC | (creates ? O_CREAT | O_TRUNC : 0) | (direct ? O_DIRECT : 0);
	begin(driver, job, WH_STEP_OPEN, call);
}

static void close_or_finish(struct wh_disk_driver *driver, struct wh_disk_job *job)
{
	int fd = wh_open_files_evict(&driver->files);

	if (fd < 0) {
		wh_list_append(&driver->finished, &job->request->link);
		job->request = NULL;
		driver->jobs_running--;
		return;
	}
	begin(driver, job, WH_STEP_CLOSE, (struct wh_disk_call){ WH_CALL_CLOSE, fd });
}

static void finish(struct wh_disk_driver *driver, struct wh_disk_job *job, int64_t result)
{
	job->request->result = result;
	if (job->file != NULL)
		job->file->users--;
	/* Remove the file: a failed fallocate may keep all the space that the disk had left. */
	if (job->request->op == WH_DISK_CREATE && result < 0)
		begin_unlink(driver, job, WH_STEP_UNDO);
	else
		close_or_finish(driver, job);
}

/* Points the job's iovecs at the bytes not yet transferred, and returns the number of iovecs. */
static unsigned fill_vectors(struct wh_disk_job *job)
{
	const struct wh_disk_request *request = job->request;
	uint64_t skip = job->moved_bytes;
	unsigned count = 0;

	if (request->op == WH_DISK_CREATE) {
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
	return request->op == WH_DISK_WRITE && request->then_sync;
}

/* Returns false if nothing is left to transfer. */
static bool begin_transfer(struct wh_disk_driver *driver, struct wh_disk_job *job)
{
	const struct wh_disk_request *request = job->request;
	uint64_t offset = (request->op == WH_DISK_CREATE ? 0 : request->offset) + job->moved_bytes;
	unsigned count = fill_vectors(job);

	if (count == 0)
		return false;
	begin(driver, job, WH_STEP_TRANSFER,
	      (struct wh_disk_call){ request->op == WH_DISK_READ ? WH_CALL_READ : WH_CALL_WRITE,
				     job->file->fd, .offset = offset, .vectors = job->vectors,
				     .vector_count = count, .then_sync = links_sync(request) });
	return true;
}

static void after_transfer(struct wh_disk_driver *driver, struct wh_disk_job *job)
{
	bool reads = job->request->op == WH_DISK_READ;
	int32_t moved = job->call.result, synced = job->call.sync_result;

	if (moved < 0) {
		finish(driver, job, moved);
		return;
	}
	job->moved_bytes += (uint64_t)moved;
	if (reads) {
		/* An O_DIRECT read ends at an unaligned offset only at the end of the file. */
		bool at_end = moved == 0 ||
			      (!driver->buffered && job->moved_bytes % WH_DISK_ALIGNMENT != 0);

		if (at_end || !begin_transfer(driver, job))
			finish(driver, job, (int64_t)job->moved_bytes);
	} else if (moved == 0) {
		finish(driver, job, -EIO);
	} else if ((synced < 0 && synced != -ECANCELED) || !begin_transfer(driver, job)) {
		/* A short write cancels its linked sync. A sync that ran and failed is never
		 * retried: the kernel may have dropped the pages, and would report success. */
		finish(driver, job, synced);
	}
}

static void work_on_file(struct wh_disk_driver *driver, struct wh_disk_job *job)
{
	const struct wh_disk_request *request = job->request;

	if (request->op == WH_DISK_CREATE && request->bytes > 0)
		begin(driver, job, WH_STEP_ALLOCATE,
		      (struct wh_disk_call){ WH_CALL_ALLOCATE, job->file->fd,
					     .bytes = request->bytes });
	else if (request->op != WH_DISK_SYNC && begin_transfer(driver, job))
		return;
	else if (request->op == WH_DISK_SYNC || links_sync(request))
		begin(driver, job, WH_STEP_SYNC,
		      (struct wh_disk_call){ WH_CALL_SYNC_DATA, job->file->fd });
	else
		finish(driver, job, 0);
}

static void use_file(struct wh_disk_driver *driver, struct wh_disk_job *job)
{
	job->file = wh_open_files_use(&driver->files, job->request->name);
	if (job->file->fd >= 0)
		work_on_file(driver, job);
	else
		begin_open(driver, job, !driver->buffered);
}

static void after_open(struct wh_disk_driver *driver, struct wh_disk_job *job, int32_t result)
{
	bool tried_direct = (job->call.flags & O_DIRECT) != 0;

	if (result == -EINVAL && tried_direct) {
		begin_open(driver, job, false);
	} else if (result < 0) {
		finish(driver, job, result);
	} else if (tried_direct) {
		job->file->fd = result;
		work_on_file(driver, job);
	} else {
		driver->buffered = true;
		job->file->fd = result;
		/* After a failed sync, the page cache can hold pages that are marked clean but are
		 * not on the disk. */
		begin(driver, job, WH_STEP_DROP_CACHE,
		      (struct wh_disk_call){ WH_CALL_DROP_CACHE, result });
	}
}

/* A name leaves the cache only after its unlink or rename: until then another job may open it. */
void wh_disk_job_advance(struct wh_disk_driver *driver, struct wh_disk_job *job)
{
	const struct wh_disk_request *request = job->request;
	int32_t result = job->call.result;

	switch (job->step) {
	case WH_STEP_REPLACE:
		wh_open_files_forget(&driver->files, request->name);
		use_file(driver, job);
		break;
	case WH_STEP_OPEN:
		after_open(driver, job, result);
		break;
	case WH_STEP_DROP_CACHE:
		work_on_file(driver, job);
		break;
	case WH_STEP_ALLOCATE:
		if ((result != -EOPNOTSUPP && result != -ENOSYS) || !begin_transfer(driver, job))
			finish(driver, job, result);
		break;
	case WH_STEP_TRANSFER:
		after_transfer(driver, job);
		break;
	case WH_STEP_SYNC:
		/* Ignore EINVAL from a file system that cannot sync a directory. */
		finish(driver, job, job->file == NULL && result == -EINVAL ? 0 : result);
		break;
	case WH_STEP_RENAME:
		wh_open_files_forget(&driver->files, request->new_name);
		/* fall through */
	case WH_STEP_REMOVE:
		wh_open_files_forget(&driver->files, request->name);
		finish(driver, job, result);
		break;
	case WH_STEP_UNDO:
		wh_open_files_forget(&driver->files, request->name);
		/* fall through */
	case WH_STEP_CLOSE:
		close_or_finish(driver, job);
		break;
	}
}

void wh_disk_job_start(struct wh_disk_driver *driver, struct wh_disk_request *request)
{
	struct wh_disk_job *job = driver->jobs;

	WH_ASSERT(driver->jobs_running < WH_DISK_JOBS_MAX);
	while (job->request != NULL)
		job++;
	driver->jobs_running++;
	job->request = request;
	job->file = NULL;
	job->moved_bytes = 0;
	switch (request->op) {
	case WH_DISK_CREATE:
		begin_unlink(driver, job, WH_STEP_REPLACE);
		break;
	case WH_DISK_READ:
	case WH_DISK_WRITE:
	case WH_DISK_SYNC:
		use_file(driver, job);
		break;
	case WH_DISK_RENAME:
	case WH_DISK_EXCHANGE:
		begin_rename(driver, job);
		break;
	case WH_DISK_REMOVE:
		begin_unlink(driver, job, WH_STEP_REMOVE);
		break;
	case WH_DISK_SYNC_DIRECTORY:
		begin(driver, job, WH_STEP_SYNC,
		      (struct wh_disk_call){ WH_CALL_SYNC_ALL, driver->directory.fd });
		break;
	case WH_DISK_COMPUTE:
		WH_PANIC("a computation makes no system call");
	}
}
