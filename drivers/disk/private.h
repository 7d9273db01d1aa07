/* The inside of the disk driver. A request becomes a job, which is a series of system calls. job.c
 * chooses each call, and a back end (uring.c or threads.c) runs it on another thread. */
#pragma once

#include <sys/uio.h>

#include "drivers/disk/compute.h"
#include "drivers/disk/directory.h"
#include "drivers/disk/files.h"
#include "drivers/disk/free_space.h"

#define WH_DISK_JOBS_MAX WH_FILE_USERS_MAX
#define WH_DISK_FILE_MODE 0600

enum wh_disk_call_kind {
	WH_CALL_OPEN,       /* `name` in the directory `fd`, with `flags` */
	WH_CALL_UNLINK,     /* `name` in the directory `fd` */
	WH_CALL_RENAME,     /* the same, to `new_name`, with `flags` */
	WH_CALL_DROP_CACHE, /* of the whole file */
	WH_CALL_ALLOCATE,   /* its first `bytes` */
	WH_CALL_READ,       /* into `vectors`, from `offset` */
	WH_CALL_WRITE,      /* from `vectors`, at `offset` */
	WH_CALL_SYNC_DATA,
	WH_CALL_SYNC_ALL,
	WH_CALL_CLOSE,
};

/* One system call. Owner: the back end, from its `start` until it calls wh_disk_job_advance. */
struct wh_disk_call {
	enum wh_disk_call_kind kind;
	int fd, flags;
	const char *name, *new_name;
	uint64_t offset, bytes;
	const struct iovec *vectors;
	unsigned vector_count;
	bool then_sync; /* fdatasync follows the write, unless the write fails or is short */

	/* The kernel's results, or -errno. `sync_result` is -ECANCELED if the sync was skipped. */
	int32_t result, sync_result;
};

enum wh_disk_step {
	WH_STEP_REPLACE, /* unlinks any file with the name that is to be created */
	WH_STEP_OPEN,
	WH_STEP_DROP_CACHE,
	WH_STEP_ALLOCATE,
	WH_STEP_TRANSFER,
	WH_STEP_SYNC,
	WH_STEP_RENAME,
	WH_STEP_REMOVE,
	WH_STEP_UNDO, /* unlinks a file whose creation failed */
	WH_STEP_CLOSE,
};

/* Owner: the disk. */
struct wh_disk_job {
	struct wh_disk_request *request; /* NULL while the job is free */
	struct wh_open_file *file;
	enum wh_disk_step step;
	uint64_t moved_bytes;
	struct wh_disk_call call;
	struct iovec vectors[WH_DISK_PIECES_MAX];
};

/* Owner: the main thread, but the polling thread from wh_disk_attach to wh_disk_detach. */
struct wh_disk_driver {
	struct wh_disk disk;
	const struct wh_disk_backend *backend;
	void *backend_state;
	int completion_fd; /* for wh_disk_fd */
	struct wh_directory directory;
	struct wh_free_space free_space;
	struct wh_compute compute;
	bool buffered;                    /* the file system has refused O_DIRECT */
	struct wh_list waiting, finished; /* requests awaiting a job, and awaiting `done` */
	unsigned jobs_running;
	struct wh_disk_job jobs[WH_DISK_JOBS_MAX];
	struct wh_open_files files;
};

/* A way to run system calls. A job is named by its index and has one call at a time. Constant. */
struct wh_disk_backend {
	const char *name;

	/* Sets `backend_state`, and `completion_fd` if it has one. Returns 0 or -errno. */
	int (*open)(struct wh_disk_driver *driver);
	void (*close)(struct wh_disk_driver *driver);

	/* Starts the job's call, or queues it. `flush` is NULL if a back end never queues. */
	void (*start)(struct wh_disk_driver *driver, unsigned job);
	void (*flush)(struct wh_disk_driver *driver);

	/* Flushes, and blocks until a call completes or a signal arrives. */
	void (*wait)(struct wh_disk_driver *driver);

	/* Advances each job whose call has completed, and returns whether there was one. */
	bool (*reap)(struct wh_disk_driver *driver);

	/* As in disk.h. No job is running during `attach`. */
	void (*attach)(struct wh_disk_driver *driver, const cpu_set_t *io_cpus,
		       struct wh_doorbell *doorbell);
	bool (*needs_poll)(const struct wh_disk_driver *driver);
};

extern const struct wh_disk_backend wh_uring_backend, wh_threads_backend;

/* job.c. Both start the job's next call. A completed request is appended to `finished`. */
void wh_disk_job_start(struct wh_disk_driver *driver, struct wh_disk_request *request);
void wh_disk_job_advance(struct wh_disk_driver *driver, struct wh_disk_job *job);
