/* A request becomes a job, which goes through the ring one step at a time. */
#pragma once

#include <liburing.h>

#include "drivers/uring/files.h"
#include "drivers/uring/uring.h"

#define WH_URING_JOBS_MAX WH_FILE_USERS_MAX

/* A step takes two entries at most, so the ring is never full. */
#define WH_URING_ENTRIES (2 * WH_URING_JOBS_MAX)

enum wh_uring_step {
	WH_STEP_REPLACE, /* unlinks what has the name of a file that is to be made */
	WH_STEP_OPEN,
	WH_STEP_DROP_CACHE,
	WH_STEP_ALLOCATE,
	WH_STEP_TRANSFER,
	WH_STEP_SYNC,
	WH_STEP_RENAME,
	WH_STEP_REMOVE,
	WH_STEP_UNDO, /* unlinks a file that could not be given its space */
	WH_STEP_CLOSE,
};

/* Owner: the disk. */
struct wh_uring_job {
	struct wh_disk_request *request; /* NULL while the job is free */
	struct wh_open_file *file;
	enum wh_uring_step step;
	bool tried_direct;
	unsigned awaited;   /* completions of this step */
	int32_t results[2]; /* of the step, and of the sync that is linked to it */
	uint64_t moved_bytes;
	struct iovec vectors[WH_DISK_PIECES_MAX];
};

/* `lock` is the same directory as `fd`, opened again. The ring holds on to a descriptor for a while
 * after its process has died, so the one with the lock stays out of it. Owner: the disk. */
struct wh_directory {
	int fd, lock;
};

/* Owner: the main thread, except from wh_uring_attach to wh_uring_detach. */
struct wh_uring {
	struct wh_disk disk;
	struct io_uring ring;
	struct wh_directory directory;
	bool buffered;                    /* the file system has refused O_DIRECT */
	struct wh_list waiting, finished; /* requests before and after their jobs */
	unsigned jobs_running;
	struct wh_uring_job jobs[WH_URING_JOBS_MAX];
	struct wh_open_files files;
};

/* directory.c */
bool wh_directory_open(struct wh_directory *directory, const char *path, char *error,
		       size_t error_bytes);
void wh_directory_close(struct wh_directory *directory);
int wh_directory_list(const struct wh_directory *directory, wh_disk_name_fn *found, void *context);
int wh_directory_measure(const struct wh_directory *directory, struct wh_disk_space *space);

/* job.c. These prepare entries and do not submit them. A request that is over joins `finished`. */
void wh_uring_job_start(struct wh_uring *uring, struct wh_disk_request *request);
void wh_uring_job_complete(struct wh_uring *uring, uint64_t user_data, int32_t result);
