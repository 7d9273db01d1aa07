/* The data directory itself: making it, locking it, and looking at it. None of this uses the ring.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "drivers/uring/private.h"

#define DIRECTORY_MODE 0700
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* What a file system that does not know its size is taken to have. */
#define UNKNOWN_BYTES (WH_KIB * WH_GIB)

static const char *advice_for(int error)
{
	switch (error) {
	case EACCES:
	case EPERM:
		return "let this user read and write it, or choose another with --data-dir";
	case ENOENT:
		return "make its parent first, or choose another with --data-dir";
	default:
		return "choose another with --data-dir";
	}
}

/* Makes a new directory's own name last. Returns 0, or -1 and sets errno. */
static int sync_parent(int fd)
{
	int parent = openat(fd, "..", DIRECTORY_FLAGS);

	if (parent < 0)
		return syncfs(fd);

	int result = fsync(parent), error = errno;

	close(parent);
	errno = error;
	return result;
}

/* Returns NULL, or the verb for what could not be done, and then sets errno. */
static const char *prepare(struct wh_directory *directory, const char *path)
{
	bool is_missing = access(path, F_OK) != 0 && errno == ENOENT;

	if (is_missing && mkdir(path, DIRECTORY_MODE) != 0 && errno != EEXIST)
		return "make";
	directory->fd = open(path, DIRECTORY_FLAGS);
	if (directory->fd < 0)
		return "open";
	if (faccessat(directory->fd, ".", W_OK | X_OK, AT_EACCESS) != 0)
		return "write to";
	if (is_missing && sync_parent(directory->fd) != 0)
		return "sync";
	directory->lock = openat(directory->fd, ".", DIRECTORY_FLAGS);
	if (directory->lock < 0 || flock(directory->lock, LOCK_EX | LOCK_NB) != 0)
		return "lock";
	return NULL;
}

bool wh_directory_open(struct wh_directory *directory, const char *path, char *error,
		       size_t error_bytes)
{
	*directory = (struct wh_directory){ -1, -1 };

	const char *failed = prepare(directory, path);

	if (failed == NULL)
		return true;
	if (errno == EWOULDBLOCK)
		snprintf(error, error_bytes,
			 "the data directory %s is in use by another broker, or by wirehare-ctl "
			 "check_store; stop that, or choose another with --data-dir",
			 path);
	else
		snprintf(error, error_bytes, "cannot %s the data directory %s: %s; %s", failed,
			 path, strerror(errno), advice_for(errno));
	wh_directory_close(directory);
	return false;
}

void wh_directory_close(struct wh_directory *directory)
{
	if (directory->fd >= 0)
		close(directory->fd);
	if (directory->lock >= 0)
		close(directory->lock);
}

int wh_directory_list(const struct wh_directory *directory, wh_disk_name_fn *found, void *context)
{
	int fd = openat(directory->fd, ".", DIRECTORY_FLAGS);
	DIR *stream = fd >= 0 ? fdopendir(fd) : NULL;
	int error = errno;

	if (stream == NULL) {
		if (fd >= 0)
			close(fd);
		return -error;
	}
	for (;;) {
		errno = 0;

		const struct dirent *entry = readdir(stream);

		if (entry == NULL)
			break;
		/* The root of a file system has a lost+found. */
		if (entry->d_type != DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			found(context, entry->d_name);
	}
	error = errno;
	closedir(stream);
	return -error;
}

int wh_directory_measure(const struct wh_directory *directory, struct wh_disk_space *space)
{
	struct statvfs status;

	if (fstatvfs(directory->fd, &status) != 0)
		return -errno;
	if (status.f_blocks == 0)
		*space = (struct wh_disk_space){ UNKNOWN_BYTES, UNKNOWN_BYTES };
	else
		*space = (struct wh_disk_space){ (uint64_t)status.f_bavail * status.f_frsize,
						 (uint64_t)status.f_blocks * status.f_frsize };
	return 0;
}
