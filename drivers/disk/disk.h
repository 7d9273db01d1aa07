/* A directory on a real file system as a disk: through io_uring, or on plain threads where that
 * cannot be used. */
#pragma once

#include <sched.h>

#include "dataplane/io/disk.h"

struct wh_doorbell;

/* Returns 0 if this process can use io_uring, or -errno. Call it while there is only one thread. */
int wh_disk_probe_uring(void);

/* Owner: whoever holds it. */
struct wh_disk_settings {
	const char *path; /* outlives the disk */
	bool makes_parents;
	bool uses_threads;
};

/* Makes the directory if it is missing, and locks it against other processes. On failure it returns
 * NULL, and `error` says why and what to do. */
struct wh_disk *wh_disk_open(const struct wh_disk_settings *settings, char *error,
			     size_t error_bytes);

/* Waits for the requests that have started, forgets the others, and calls no `done`. */
void wh_disk_destroy(struct wh_disk *disk);

/* The thread that polls calls these first and last. What blocks is done by helper threads, which
 * are to run on `helper_cpus`. The doorbell outlives the disk. */
void wh_disk_attach(struct wh_disk *disk, const cpu_set_t *helper_cpus,
		    struct wh_doorbell *doorbell);
void wh_disk_detach(struct wh_disk *disk);

/* When a helper has finished something, this becomes readable. If it is -1, the doorbell rings. */
int wh_disk_fd(const struct wh_disk *disk);

/* Whether a helper is working on a request. */
bool wh_disk_is_busy(const struct wh_disk *disk);

/* Whether a poll is due that nothing will announce. Ask once the doorbell is armed. */
bool wh_disk_needs_poll(const struct wh_disk *disk);
