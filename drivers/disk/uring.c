/* The disk back end that uses io_uring. */
#include <errno.h>
#include <liburing.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dataplane/lib/assert.h"
#include "drivers/disk/private.h"

/* A call takes at most two SQEs, so the ring is never full. */
#define ENTRIES (2 * WH_DISK_JOBS_MAX)

/* More kernel workers than the store has reads in flight, so a write never waits for one. */
#define WORKERS_MAX 20

/* An SQE's user data is its job's index times two, plus one for a linked sync. Owner: the disk. */
struct uring {
	struct io_uring ring;
	unsigned awaited[WH_DISK_JOBS_MAX]; /* the CQEs that each job still expects */
};

static const int operations_needed[] = {
	IORING_OP_OPENAT,    IORING_OP_CLOSE,    IORING_OP_READV,
	IORING_OP_WRITEV,    IORING_OP_FSYNC,    IORING_OP_FADVISE,
	IORING_OP_FALLOCATE, IORING_OP_RENAMEAT, IORING_OP_UNLINKAT,
};

static struct io_uring *ring_of(const struct wh_disk_driver *driver)
{
	return &((struct uring *)driver->backend_state)->ring;
}

static void prepare(struct io_uring_sqe *entry, const struct wh_disk_call *call)
{
	switch (call->kind) {
	case WH_CALL_OPEN:
		io_uring_prep_openat(entry, call->fd, call->name, call->flags, WH_DISK_FILE_MODE);
		break;
	case WH_CALL_UNLINK:
		io_uring_prep_unlinkat(entry, call->fd, call->name, 0);
		break;
	case WH_CALL_RENAME:
		io_uring_prep_renameat(entry, call->fd, call->name, call->fd, call->new_name,
				       (unsigned)call->flags);
		break;
	case WH_CALL_DROP_CACHE:
		io_uring_prep_fadvise(entry, call->fd, 0, 0, POSIX_FADV_DONTNEED);
		break;
	case WH_CALL_ALLOCATE:
		io_uring_prep_fallocate(entry, call->fd, 0, 0, (off_t)call->bytes);
		break;
	case WH_CALL_READ:
		io_uring_prep_readv(entry, call->fd, call->vectors, call->vector_count,
				    call->offset);
		break;
	case WH_CALL_WRITE:
		io_uring_prep_writev(entry, call->fd, call->vectors, call->vector_count,
				     call->offset);
		break;
	case WH_CALL_SYNC_DATA:
		io_uring_prep_fsync(entry, call->fd, IORING_FSYNC_DATASYNC);
		break;
	case WH_CALL_SYNC_ALL:
		io_uring_prep_fsync(entry, call->fd, 0);
		break;
	case WH_CALL_CLOSE:
		io_uring_prep_close(entry, call->fd);
		break;
	}
}

/* IOSQE_ASYNC sends every SQE to a kernel worker. Otherwise even a non-blocking operation would pin
 * or copy all its pages on the polling core. */
static void add_entry(struct uring *uring, unsigned job, const struct wh_disk_call *call)
{
	struct io_uring_sqe *entry = io_uring_get_sqe(&uring->ring);

	WH_ASSERT(entry != NULL);
	prepare(entry, call);
	io_uring_sqe_set_flags(entry, IOSQE_ASYNC | (call->then_sync ? IOSQE_IO_LINK : 0));
	io_uring_sqe_set_data64(entry, (uint64_t)job << 1 | uring->awaited[job]++);
}

static void start(struct wh_disk_driver *driver, unsigned job)
{
	const struct wh_disk_call *call = &driver->jobs[job].call;

	add_entry(driver->backend_state, job, call);
	if (call->then_sync)
		add_entry(driver->backend_state, job,
			  &(struct wh_disk_call){ WH_CALL_SYNC_DATA, call->fd });
}

/* SQEs that the kernel has no room for stay in the ring until the next call. */
static int try_to_enter(struct io_uring *ring, unsigned completions_awaited)
{
	int result = io_uring_submit_and_wait(ring, completions_awaited);

	return result >= 0 || result == -EINTR || result == -EAGAIN || result == -EBUSY ||
			       result == -ENOMEM
		       ? 0
		       : result;
}

static void enter(struct io_uring *ring, unsigned completions_awaited)
{
	if (try_to_enter(ring, completions_awaited) != 0)
		WH_PANIC("io_uring_enter has failed");
}

static bool needs_poll(const struct wh_disk_driver *driver)
{
	return io_uring_sq_ready(ring_of(driver)) > 0;
}

static void flush(struct wh_disk_driver *driver)
{
	if (needs_poll(driver))
		enter(ring_of(driver), 0);
}

static void await_call(struct wh_disk_driver *driver)
{
	enter(ring_of(driver), 1);
}

static bool reap(struct wh_disk_driver *driver)
{
	struct uring *uring = driver->backend_state;
	struct io_uring_cqe *completion;
	unsigned count = 0;

	/* This loop ends, because the calls that it starts are not submitted until later. */
	for (; io_uring_peek_cqe(&uring->ring, &completion) == 0; count++) {
		size_t index = completion->user_data >> 1;
		struct wh_disk_job *job = &driver->jobs[index];

		if ((completion->user_data & 1) != 0)
			job->call.sync_result = completion->res;
		else
			job->call.result = completion->res;
		io_uring_cqe_seen(&uring->ring, completion);
		if (--uring->awaited[index] == 0)
			wh_disk_job_advance(driver, job);
	}
	return count > 0;
}

/* Submits a no-op to an empty ring and waits for it. Returns 0 or -errno. */
static int pass_nop(struct io_uring *ring)
{
	struct io_uring_cqe *completion;

	io_uring_prep_nop(io_uring_get_sqe(ring));
	do {
		int error = try_to_enter(ring, 1);

		if (error != 0)
			return error;
	} while (io_uring_peek_cqe(ring, &completion) != 0);
	io_uring_cqe_seen(ring, completion);
	return 0;
}

/* Each thread has its own kernel workers, which exist only after its first submission. */
static void attach(struct wh_disk_driver *driver, const cpu_set_t *io_cpus,
		   struct wh_doorbell *doorbell)
{
	struct io_uring *ring = ring_of(driver);
	unsigned workers_max[] = { WORKERS_MAX, WORKERS_MAX }; /* bounded and unbounded */

	(void)doorbell;
	if (pass_nop(ring) != 0)
		WH_PANIC("io_uring_enter has failed");
	/* Failure is ignored: the kernel's defaults are slower, but correct. */
	io_uring_register_iowq_aff(ring, sizeof(*io_cpus), io_cpus);
	io_uring_register_iowq_max_workers(ring, workers_max);
}

static int set_up(struct io_uring *ring)
{
	/* With these flags a completion interrupts no core, but sets a flag for the next poll. */
	int result = io_uring_queue_init(ENTRIES, ring,
					 IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG);

	/* Linux before 5.19 does not have those flags. */
	return result == -EINVAL ? io_uring_queue_init(ENTRIES, ring, 0) : result;
}

static int open_ring(struct wh_disk_driver *driver)
{
	struct uring *uring = calloc(1, sizeof(*uring));
	int error = uring != NULL ? set_up(&uring->ring) : -ENOMEM;

	if (error != 0) {
		free(uring);
		return error;
	}
	driver->backend_state = uring;
	driver->completion_fd = uring->ring.ring_fd;
	return 0;
}

static void close_ring(struct wh_disk_driver *driver)
{
	io_uring_queue_exit(ring_of(driver));
	free(driver->backend_state);
}

const struct wh_disk_backend wh_uring_backend = {
	.name = "io_uring",
	.open = open_ring,
	.close = close_ring,
	.start = start,
	.flush = flush,
	.wait = await_call,
	.reap = reap,
	.attach = attach,
	.needs_poll = needs_poll,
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

/* Makes each of io_uring's three system calls, since seccomp may forbid any one of them. */
static int try_ring(void)
{
	struct io_uring ring;
	int error = set_up(&ring);

	if (error != 0)
		return error;
	error = has_operations(&ring) ? pass_nop(&ring) : -EOPNOTSUPP;
	io_uring_queue_exit(&ring);
	return error;
}

/* A seccomp filter may kill the caller instead of failing the call, as systemd's do by default. So
 * under any filter, a child process makes the attempt. */
int wh_disk_probe_uring(void)
{
	if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER)
		return try_ring();

	pid_t child = fork();
	int status;

	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(-try_ring());
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return -errno;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
}
