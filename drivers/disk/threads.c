/* The disk back end for systems without io_uring. Each job slot has its own thread, so no call
 * waits for another, and the polling core takes no lock. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "dataplane/lib/assert.h"
#include "drivers/disk/io_thread.h"
#include "drivers/disk/private.h"
#include "drivers/host/host.h"

/* Owner: the disk. The semaphore passes `call` to the thread, and `done_mask` passes it back. */
struct io_thread {
	struct pool *pool;
	pthread_t thread;
	sem_t work;
	struct wh_disk_call *call; /* NULL tells the thread to exit */
};

/* Owner: the disk. */
struct pool {
	struct wh_doorbell own_doorbell; /* used until a polling thread attaches */
	struct wh_doorbell *doorbell;
	_Atomic uint64_t done_mask; /* a bit for each job whose call has completed */
	unsigned thread_count;
	struct io_thread threads[WH_DISK_JOBS_MAX];
};

_Static_assert(WH_DISK_JOBS_MAX <= 64, "each job has a bit");

/* Returns -1, with errno set, if it fails. */
static ssize_t call_kernel(const struct wh_disk_call *call)
{
	switch (call->kind) {
	case WH_CALL_OPEN:
		return openat(call->fd, call->name, call->flags, WH_DISK_FILE_MODE);
	case WH_CALL_UNLINK:
		return unlinkat(call->fd, call->name, 0);
	case WH_CALL_RENAME:
		return renameat2(call->fd, call->name, call->fd, call->new_name,
				 (unsigned)call->flags);
	case WH_CALL_DROP_CACHE:
		errno = posix_fadvise(call->fd, 0, 0, POSIX_FADV_DONTNEED);
		return errno != 0 ? -1 : 0;
	case WH_CALL_ALLOCATE:
		return fallocate(call->fd, 0, 0, (off_t)call->bytes);
	case WH_CALL_READ:
		return preadv(call->fd, call->vectors, (int)call->vector_count,
			      (off_t)call->offset);
	case WH_CALL_WRITE:
		return pwritev(call->fd, call->vectors, (int)call->vector_count,
			       (off_t)call->offset);
	case WH_CALL_SYNC_DATA:
		return fdatasync(call->fd);
	case WH_CALL_SYNC_ALL:
		return fsync(call->fd);
	case WH_CALL_CLOSE:
		return close(call->fd);
	}
	WH_PANIC("there is no such call");
}

static int32_t result_of(const struct wh_disk_call *call)
{
	ssize_t result = call_kernel(call);

	return result < 0 ? -errno : (int32_t)result;
}

static bool wrote_all(const struct wh_disk_call *call)
{
	size_t bytes = 0;

	for (unsigned at = 0; at < call->vector_count; at++)
		bytes += call->vectors[at].iov_len;
	return call->result >= 0 && (size_t)call->result == bytes;
}

static void execute(struct wh_disk_call *call)
{
	call->result = result_of(call);
	if (call->then_sync)
		call->sync_result =
			wrote_all(call)
				? result_of(&(struct wh_disk_call){ WH_CALL_SYNC_DATA, call->fd })
				: -ECANCELED;
}

static void *run_calls(void *argument)
{
	struct io_thread *io_thread = argument;
	struct pool *pool = io_thread->pool;

	for (;;) {
		wh_io_thread_await(&io_thread->work);
		if (io_thread->call == NULL)
			return NULL;

		/* Read this first: once our bit is set, `attach` may change it. */
		struct wh_doorbell *doorbell = pool->doorbell;

		execute(io_thread->call);
		/* Release: pairs with the exchange in reap. */
		atomic_fetch_or_explicit(&pool->done_mask,
					 wh_bit((unsigned)(io_thread - pool->threads)),
					 memory_order_release);
		wh_doorbell_ring(doorbell);
	}
}

static void start(struct wh_disk_driver *driver, unsigned job)
{
	struct io_thread *io_thread = &((struct pool *)driver->backend_state)->threads[job];

	io_thread->call = &driver->jobs[job].call;
	sem_post(&io_thread->work);
}

/* Relaxed: where a sleep depends on this load, the doorbell's fences order it. */
static bool needs_poll(const struct wh_disk_driver *driver)
{
	struct pool *pool = driver->backend_state;

	return atomic_load_explicit(&pool->done_mask, memory_order_relaxed) != 0;
}

static void await_call(struct wh_disk_driver *driver)
{
	struct pool *pool = driver->backend_state;

	wh_doorbell_arm(pool->doorbell);
	wh_doorbell_wait(pool->doorbell, NULL, 0, needs_poll(driver) ? 0 : WH_SECOND_US);
}

static bool reap(struct wh_disk_driver *driver)
{
	struct pool *pool = driver->backend_state;

	if (!needs_poll(driver))
		return false;

	/* Acquire: pairs with the release in run_calls. */
	uint64_t done_mask = atomic_exchange_explicit(&pool->done_mask, 0, memory_order_acquire);

	WH_FOR_EACH_BIT(job, done_mask)
		wh_disk_job_advance(driver, &driver->jobs[job]);
	return true;
}

static void attach(struct wh_disk_driver *driver, const cpu_set_t *io_cpus,
		   struct wh_doorbell *doorbell)
{
	struct pool *pool = driver->backend_state;

	pool->doorbell = doorbell;
	for (unsigned at = 0; at < pool->thread_count; at++)
		pthread_setaffinity_np(pool->threads[at].thread, sizeof(*io_cpus), io_cpus);
}

static void close_pool(struct wh_disk_driver *driver)
{
	struct pool *pool = driver->backend_state;

	for (unsigned at = 0; at < pool->thread_count; at++) {
		pool->threads[at].call = NULL;
		wh_io_thread_join(pool->threads[at].thread, &pool->threads[at].work);
	}
	wh_doorbell_close(&pool->own_doorbell);
	wh_host_release(pool, sizeof(*pool));
}

static int open_pool(struct wh_disk_driver *driver)
{
	struct pool *pool = wh_host_reserve(sizeof(*pool));

	if (pool == NULL)
		return -ENOMEM;
	driver->backend_state = pool;
	pool->doorbell = &pool->own_doorbell;

	int error = wh_doorbell_open(pool->doorbell);

	while (error == 0 && pool->thread_count < WH_DISK_JOBS_MAX) {
		struct io_thread *io_thread = &pool->threads[pool->thread_count];

		io_thread->pool = pool;
		sem_init(&io_thread->work, 0, 0);
		error = wh_io_thread_start(&io_thread->thread, run_calls, io_thread);
		pool->thread_count += error == 0;
	}
	if (error != 0)
		close_pool(driver);
	return error;
}

const struct wh_disk_backend wh_threads_backend = {
	.name = "threads",
	.open = open_pool,
	.close = close_pool,
	.start = start,
	.wait = await_call,
	.reap = reap,
	.attach = attach,
	.needs_poll = needs_poll,
};
