/* A directory on a real file system as a disk, through io_uring. */
#pragma once

#include <sched.h>

#include "dataplane/base/disk.h"

/* Makes the directory if it is missing, and locks it against other processes. `path` outlives the
 * disk. On failure it returns NULL, and `error` says why and what to do. */
struct wh_disk *wh_uring_open(const char *path, char *error, size_t error_bytes);

/* Waits for the requests that have started, forgets the others, and calls no `done`. */
void wh_uring_destroy(struct wh_disk *disk);

/* The thread that polls calls these first and last. The kernel gives each thread its own helpers
 * for what blocks, which are to run on `helper_cpus`, and cancels their work when it ends. */
void wh_uring_attach(struct wh_disk *disk, const cpu_set_t *helper_cpus);
void wh_uring_detach(struct wh_disk *disk);

/* Becomes readable when the kernel has finished something. */
int wh_uring_fd(const struct wh_disk *disk);

/* Whether the kernel is working on a request. */
bool wh_uring_is_busy(const struct wh_disk *disk);

/* Whether a poll is due that the descriptor will not announce. */
bool wh_uring_needs_poll(const struct wh_disk *disk);
