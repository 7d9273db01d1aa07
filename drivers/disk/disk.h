/* The disk driver for a real directory. It uses io_uring, or else a pool of I/O threads. */
#pragma once

#include <sched.h>

#include "dataplane/io/disk.h"

struct wh_doorbell;

/* Returns 0 if this process can use io_uring, or -errno. Call it while there is only one thread. */
int wh_disk_probe_uring(void);

/* Owner: the caller of wh_disk_open. */
struct wh_disk_settings {
	const char *path; /* must outlive the disk */
	bool makes_parents;
	bool uses_threads;
};

/* Creates the directory if it is missing, and locks it against other processes. On failure it
 * returns NULL, and `error` says why and what to do. */
struct wh_disk *wh_disk_open(const struct wh_disk_settings *settings, char *error,
			     size_t error_bytes);

/* Waits for the requests that have started and drops the others. It calls no `done`. */
void wh_disk_destroy(struct wh_disk *disk);

/* The polling thread calls these before its first poll and after its last. Blocking calls are made
 * by I/O threads, which run on `io_cpus`. The doorbell must outlive the disk. */
void wh_disk_attach(struct wh_disk *disk, const cpu_set_t *io_cpus, struct wh_doorbell *doorbell);
void wh_disk_detach(struct wh_disk *disk);

/* A descriptor that becomes readable when a call completes, or -1 if the doorbell rings instead. */
int wh_disk_fd(const struct wh_disk *disk);

/* Whether any request is in progress. */
bool wh_disk_is_busy(const struct wh_disk *disk);

/* Whether a poll is due although no wake-up will come. Call it after arming the doorbell. */
bool wh_disk_needs_poll(const struct wh_disk *disk);
