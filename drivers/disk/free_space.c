#include "drivers/disk/free_space.h"

#include <errno.h>
#include <sys/statfs.h>

#include "drivers/disk/io_thread.h"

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
	state->error = measure(fd, &state->result);
	sem_init(&state->wakeup, 0, 0);
	return wh_io_thread_start(&state->thread, measure_loop, state);
}

void wh_free_space_stop(struct wh_free_space *state)
{
	wh_io_thread_join(state->thread, &state->wakeup);
}

void wh_free_space_set_cpus(struct wh_free_space *state, const cpu_set_t *cpus)
{
	pthread_setaffinity_np(state->thread, sizeof(*cpus), cpus);
}

int wh_free_space_read(struct wh_free_space *state, struct wh_disk_space *space)
{
	/* Acquire: pairs with the store in measure_loop. */
	bool is_busy = atomic_load_explicit(&state->is_busy, memory_order_acquire);

	if (!is_busy) {
		state->latest = state->result;
		state->latest_error = state->error;
		atomic_store_explicit(&state->is_busy, true, memory_order_relaxed);
		sem_post(&state->wakeup);
	}
	*space = state->latest;
	space->is_stale = true;
	space->is_repeated = is_busy;
	return state->latest_error;
}
