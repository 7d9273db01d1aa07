/* Runs WH_DISK_COMPUTE requests on a thread, one after another. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "dataplane/io/disk.h"

struct wh_doorbell;

/* Owner: the disk. `work` passes `running` to the thread, and `done` passes it back. */
struct wh_compute {
	pthread_t thread;
	sem_t work, done;
	struct wh_doorbell *doorbell;
	struct wh_disk_request *running; /* NULL tells the thread to exit */
	struct wh_list waiting;
};

/* Returns 0 or -errno. */
int wh_compute_start(struct wh_compute *self);
void wh_compute_stop(struct wh_compute *self);

/* No request may be running. The doorbell rings whenever one has finished. */
void wh_compute_attach(struct wh_compute *self, const cpu_set_t *cpus,
		       struct wh_doorbell *doorbell);

/* Moves a request that has finished to `finished`. */
void wh_compute_reap(struct wh_compute *self, struct wh_list *finished);

/* Starts the next waiting request, if the thread is free. Returns whether it did. */
bool wh_compute_start_next(struct wh_compute *self);

/* Blocks until the running request, if any, can be reaped. */
void wh_compute_wait(struct wh_compute *self);

bool wh_compute_needs_poll(struct wh_compute *self);
