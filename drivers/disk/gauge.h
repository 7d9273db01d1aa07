/* Measures the free space. On a network file system that is a request to the server, which may
 * never answer, so there a thread asks and the caller is given the previous answer. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "dataplane/io/disk.h"

/* Owner: the disk. While `is_asking` is set, `answer` and `error` are the thread's. */
struct wh_gauge {
	int fd;
	bool has_thread;
	pthread_t thread;
	sem_t question;
	_Atomic bool is_asking;
	struct wh_disk_space answer, latest;
	int error, latest_error;
};

/* Borrows the directory's descriptor. Returns 0 or -errno. */
int wh_gauge_start(struct wh_gauge *gauge, int fd);
void wh_gauge_stop(struct wh_gauge *gauge);

void wh_gauge_confine(struct wh_gauge *gauge, const cpu_set_t *cpus);

/* Returns 0 or -errno. */
int wh_gauge_read(struct wh_gauge *gauge, struct wh_disk_space *space);
