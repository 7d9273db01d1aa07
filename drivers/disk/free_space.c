/* Measures free disk space, on a thread if the file system is remote. */
#include "drivers/disk/free_space.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "drivers/disk/io_thread.h"

static const uint32_t remote_types[] = {
	NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC,
	V9FS_MAGIC,      CEPH_SUPER_MAGIC, FUSE_SUPER_MAGIC,
};

static bool is_remote(int fd)
{
	struct statfs status;

	if (fstatfs(fd, &status) != 0)
		return false;
	for (size_t at = 0; at < WH_COUNT_OF(remote_types); at++) {
		if ((uint32_t)status.f_type == remote_types[at])
			return true;
	}
	return false;
}

static int measure(int fd, struct wh_disk_space *space)
{
	struct statfs status;

	if (fstatfs(fd, &status) != 0)
		return -errno;

	uint64_t unit = (uint64_t)(status.f_frsize != 0 ? status.f_frsize : status.f_bsize);

	if (status.f_blocks == 0)
		*space = (struct wh_disk_space){ WH_DISK_UNKNOWN_BYTES, WH_DISK_UNKNOWN_BYTES };
	else
		*space = (struct wh_disk_space){ status.f_bavail * unit, status.f_blocks * unit };
	return 0;
}

/* The thread exits if it is woken while `is_busy` is clear. The semaphore orders that load. */
static void *measure_loop(void *argument)
{
	struct wh_free_space *state = argument;

	for (;;) {
		wh_io_thread_await(&state->wakeup);
		if (!atomic_load_explicit(&state->is_busy, memory_order_relaxed))
			return NULL;
		state->error = measure(state->fd, &state->result);
		/* Release: pairs with the load in wh_free_space_read. */
		atomic_store_explicit(&state->is_busy, false, memory_order_release);
	}
}

int wh_free_space_start(struct wh_free_space *state, int fd)
{
	*state = (struct wh_free_space){ .fd = fd };
	if (!is_remote(fd))
		return 0;
	state->error = measure(fd, &state->result);
	sem_init(&state->wakeup, 0, 0);

	int error = wh_io_thread_start(&state->thread, measure_loop, state);

	state->has_thread = error == 0;
	return error;
}

void wh_free_space_stop(struct wh_free_space *state)
{
	if (state->has_thread)
		wh_io_thread_join(state->thread, &state->wakeup);
}

void wh_free_space_set_cpus(struct wh_free_space *state, const cpu_set_t *cpus)
{
	if (state->has_thread)
		pthread_setaffinity_np(state->thread, sizeof(*cpus), cpus);
}

int wh_free_space_read(struct wh_free_space *state, struct wh_disk_space *space)
{
	if (!state->has_thread)
		return measure(state->fd, space);
	/* Acquire: pairs with the store in measure_loop. */
	if (!atomic_load_explicit(&state->is_busy, memory_order_acquire)) {
		state->latest = state->result;
		state->latest_error = state->error;
		atomic_store_explicit(&state->is_busy, true, memory_order_relaxed);
		sem_post(&state->wakeup);
	}
	*space = state->latest;
	space->is_stale = true;
	return state->latest_error;
}
