/* Measures free disk space. statfs may wait for a lock, or for a server that never answers, so a
 * thread makes the call, and the caller gets the previous result. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "dataplane/io/disk.h"

/* Owner: the disk. While `is_busy` is set, `result` and `error` belong to the thread. */
struct wh_free_space {
	int fd;
	pthread_t thread;
	sem_t wakeup;
	_Atomic bool is_busy;
	struct wh_disk_space result, latest;
	int error, latest_error;
};

/* Borrows the directory's descriptor. Returns 0 or -errno. */
int wh_free_space_start(struct wh_free_space *state, int fd);
void wh_free_space_stop(struct wh_free_space *state);

void wh_free_space_set_cpus(struct wh_free_space *state, const cpu_set_t *cpus);

/* Returns 0 or -errno. */
int wh_free_space_read(struct wh_free_space *state, struct wh_disk_space *space);
