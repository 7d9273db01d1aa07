#include "drivers/disk/gauge.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "drivers/disk/helper.h"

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

/* A post that comes without a question ends it. The semaphore orders the load. */
static void *answer_questions(void *argument)
{
	struct wh_gauge *gauge = argument;

	for (;;) {
		wh_helper_await(&gauge->question);
		if (!atomic_load_explicit(&gauge->is_asking, memory_order_relaxed))
			return NULL;
		gauge->error = measure(gauge->fd, &gauge->answer);
		/* Pairs with the load in wh_gauge_read. */
		atomic_store_explicit(&gauge->is_asking, false, memory_order_release);
	}
}

int wh_gauge_start(struct wh_gauge *gauge, int fd)
{
	*gauge = (struct wh_gauge){ .fd = fd };
	if (!is_remote(fd))
		return 0;
	gauge->error = measure(fd, &gauge->answer);
	sem_init(&gauge->question, 0, 0);

	int error = wh_helper_start(&gauge->thread, answer_questions, gauge);

	gauge->has_thread = error == 0;
	return error;
}

void wh_gauge_stop(struct wh_gauge *gauge)
{
	if (gauge->has_thread)
		wh_helper_join(gauge->thread, &gauge->question);
}

void wh_gauge_confine(struct wh_gauge *gauge, const cpu_set_t *cpus)
{
	if (gauge->has_thread)
		pthread_setaffinity_np(gauge->thread, sizeof(*cpus), cpus);
}

int wh_gauge_read(struct wh_gauge *gauge, struct wh_disk_space *space)
{
	if (!gauge->has_thread)
		return measure(gauge->fd, space);
	/* Pairs with the store in answer_questions. */
	if (!atomic_load_explicit(&gauge->is_asking, memory_order_acquire)) {
		gauge->latest = gauge->answer;
		gauge->latest_error = gauge->error;
		atomic_store_explicit(&gauge->is_asking, true, memory_order_relaxed);
		sem_post(&gauge->question);
	}
	*space = gauge->latest;
	space->is_stale = true;
	return gauge->latest_error;
}
