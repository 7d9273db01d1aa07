/* Implements dataplane/io/disk.h: starts a job for each request, and reports those that finish. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataplane/lib/assert.h"
#include "drivers/disk/private.h"

static struct wh_disk_driver *driver_of(const struct wh_disk *disk)
{
	return WH_CONTAINER_OF(disk, struct wh_disk_driver, disk);
}

static void finish_jobs(struct wh_disk_driver *driver)
{
	while (driver->jobs_running > 0) {
		driver->backend->wait(driver);
		driver->backend->reap(driver);
	}
}

static void submit(struct wh_disk *disk, struct wh_disk_request *request)
{
	struct wh_disk_driver *driver = driver_of(disk);

	wh_list_append(request->op == WH_DISK_COMPUTE ? &driver->compute.waiting : &driver->waiting,
		       &request->link);
}

static bool can_start(const struct wh_disk_driver *driver)
{
	return !wh_list_empty(&driver->waiting) && driver->jobs_running < WH_DISK_JOBS_MAX;
}

static bool poll_disk(struct wh_disk *disk)
{
	struct wh_disk_driver *driver = driver_of(disk);
	bool worked = driver->jobs_running > 0 && driver->backend->reap(driver);

	wh_compute_reap(&driver->compute, &driver->finished);
	for (; !wh_list_empty(&driver->finished); worked = true) {
		struct wh_disk_request *request =
			WH_LIST_POP(&driver->finished, struct wh_disk_request, link);

		request->done(request);
	}
	for (; can_start(driver); worked = true)
		wh_disk_job_start(driver,
				  WH_LIST_POP(&driver->waiting, struct wh_disk_request, link));
	if (driver->jobs_running > 0 && driver->backend->flush != NULL)
		driver->backend->flush(driver);
	return wh_compute_start_next(&driver->compute) || worked;
}

static void run(struct wh_disk *disk, struct wh_disk_request *request)
{
	struct wh_disk_driver *driver = driver_of(disk);

	finish_jobs(driver);
	wh_disk_job_start(driver, request);
	finish_jobs(driver);
	wh_list_remove(&request->link);
}

static int measure(struct wh_disk *disk, struct wh_disk_space *space)
{
	return wh_free_space_read(&driver_of(disk)->free_space, space);
}

static int list(struct wh_disk *disk, wh_disk_name_fn *found, void *context)
{
	return wh_directory_list(&driver_of(disk)->directory, found, context);
}

static uint64_t length(struct wh_disk *disk, const char *name)
{
	struct stat status;

	return fstatat(driver_of(disk)->directory.fd, name, &status, 0) == 0
		       ? (uint64_t)status.st_size
		       : 0;
}

static const struct wh_disk_ops ops = {
	.submit = submit,
	.poll = poll_disk,
	.measure = measure,
	.list = list,
	.run = run,
	.length = length,
};

/* Returns 0 or -errno. */
static int start_threads(struct wh_disk_driver *driver)
{
	int error = wh_free_space_start(&driver->free_space, driver->directory.fd);

	if (error != 0)
		return error;
	error = wh_compute_start(&driver->compute);
	if (error != 0)
		goto stop_measuring;
	error = driver->backend->open(driver);
	if (error == 0)
		return 0;
	wh_compute_stop(&driver->compute);
stop_measuring:
	wh_free_space_stop(&driver->free_space);
	return error;
}

struct wh_disk *wh_disk_open(const struct wh_disk_settings *settings, char *error,
			     size_t error_bytes)
{
	struct wh_disk_driver *driver = calloc(1, sizeof(*driver));
	struct stat status;

	if (driver == NULL) {
		snprintf(error, error_bytes, "cannot open %s: %s", settings->path, strerror(errno));
		return NULL;
	}
	driver->disk = (struct wh_disk){ &ops, settings->path };
	driver->backend = settings->uses_threads ? &wh_threads_backend : &wh_uring_backend;
	driver->completion_fd = -1;
	wh_list_init(&driver->waiting);
	wh_list_init(&driver->finished);
	wh_open_files_init(&driver->files);
	if (!wh_directory_open(&driver->directory, settings, error, error_bytes))
		goto free_driver;
	if (fstat(driver->directory.fd, &status) == 0) {
		driver->disk.device = status.st_dev;
		driver->disk.inode = status.st_ino;
	}

	int failure = start_threads(driver);

	if (failure == 0)
		return &driver->disk;
	snprintf(error, error_bytes,
		 "cannot set up %s for the disk: %s; raise the limits on processes and open files",
		 driver->backend->name, strerror(-failure));
	wh_directory_close(&driver->directory);
free_driver:
	free(driver);
	return NULL;
}

void wh_disk_destroy(struct wh_disk *disk)
{
	struct wh_disk_driver *driver = driver_of(disk);

	finish_jobs(driver);
	driver->backend->close(driver);
	wh_compute_stop(&driver->compute);
	wh_free_space_stop(&driver->free_space);
	for (size_t at = 0; at < WH_COUNT_OF(driver->files.all); at++) {
		if (driver->files.all[at].fd >= 0)
			close(driver->files.all[at].fd);
	}
	wh_directory_close(&driver->directory);
	free(driver);
}

void wh_disk_attach(struct wh_disk *disk, const cpu_set_t *io_cpus, struct wh_doorbell *doorbell)
{
	struct wh_disk_driver *driver = driver_of(disk);

	WH_ASSERT(driver->jobs_running == 0);
	wh_free_space_set_cpus(&driver->free_space, io_cpus);
	wh_compute_attach(&driver->compute, io_cpus, doorbell);
	driver->backend->attach(driver, io_cpus, doorbell);
}

/* The kernel cancels a thread's io_uring requests when the thread exits, so wait for them. */
void wh_disk_detach(struct wh_disk *disk)
{
	finish_jobs(driver_of(disk));
	wh_compute_wait(&driver_of(disk)->compute);
}

int wh_disk_fd(const struct wh_disk *disk)
{
	return driver_of(disk)->completion_fd;
}

bool wh_disk_is_busy(const struct wh_disk *disk)
{
	return driver_of(disk)->jobs_running > 0 || driver_of(disk)->compute.running != NULL;
}

bool wh_disk_needs_poll(const struct wh_disk *disk)
{
	struct wh_disk_driver *driver = driver_of(disk);

	return can_start(driver) || wh_compute_needs_poll(&driver->compute) ||
	       !wh_list_empty(&driver->finished) || driver->backend->needs_poll(driver);
}
