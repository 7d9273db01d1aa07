/* Creates, locks and lists the data directory. */
#include "drivers/disk/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECTORY_MODE 0700
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define ALTERNATIVES "choose another with --data-dir, or keep nothing on disk with --in-memory"

static const char *advice_for(int error)
{
	switch (error) {
	case EACCES:
	case EPERM:
		return "let this user read and write it, ";
	case ENOENT:
		return "make its parent first, ";
	case ENOLCK:
		return "start the NFS lock service, ";
	default:
		return "";
	}
}

/* This function and the next three return 0, or -1 with errno set. */
static int sync_parent(const char *path)
{
	int fd = open(path, DIRECTORY_FLAGS);

	if (fd < 0)
		return -1;

	int parent = openat(fd, "..", DIRECTORY_FLAGS);
	int result = parent >= 0 && fsync(parent) == 0 ? 0 : syncfs(fd), error = errno;

	if (parent >= 0)
		close(parent);
	close(fd);
	errno = error;
	return result;
}

/* Syncs the parent too, or a crash could lose the new directory with its confirmed messages. */
static int make_if_missing(const char *path)
{
	if (access(path, F_OK) == 0 || errno != ENOENT)
		return 0;
	return mkdir(path, DIRECTORY_MODE) == 0 || errno == EEXIST ? sync_parent(path) : -1;
}

static int make_parents(const char *path)
{
	char parent[PATH_MAX];

	for (const char *end = path; (end = strchr(end + 1, '/')) != NULL;) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(end - path), path);
		if (make_if_missing(parent) != 0)
			return -1;
	}
	return 0;
}

/* On NFS, only a lock on a regular file reaches other machines. The directory is locked too, where
 * supported, to exclude check_store and release 0.1, which do not create that file. */
static int lock(struct wh_directory *directory)
{
	directory->directory_lock = openat(directory->fd, ".", DIRECTORY_FLAGS);
	if (directory->directory_lock < 0 ||
	    (flock(directory->directory_lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK))
		return -1;
	directory->file_lock = openat(directory->fd, WH_DISK_LOCK_NAME,
				      O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
	return directory->file_lock < 0 ? -1 : flock(directory->file_lock, LOCK_EX | LOCK_NB);
}

/* Returns NULL on success, or else the failed action for the error text, with errno set. */
static const char *prepare(struct wh_directory *directory, const struct wh_disk_settings *settings)
{
	if ((settings->makes_parents && make_parents(settings->path) != 0) ||
	    make_if_missing(settings->path) != 0)
		return "make";
	directory->fd = open(settings->path, DIRECTORY_FLAGS);
	if (directory->fd < 0)
		return "open";
	if (faccessat(directory->fd, ".", W_OK | X_OK, AT_EACCESS) != 0)
		return "write to";
	return lock(directory) != 0 ? "lock" : NULL;
}

bool wh_directory_open(struct wh_directory *directory, const struct wh_disk_settings *settings,
		       char *error, size_t error_bytes)
{
	*directory = (struct wh_directory){ -1, -1, -1 };

	const char *failed = prepare(directory, settings);

	if (failed == NULL)
		return true;
	if (errno == EWOULDBLOCK)
		snprintf(error, error_bytes,
			 "the data directory %s is in use by another broker, or by wirehare-ctl "
			 "check_store; stop that, " ALTERNATIVES,
			 settings->path);
	else
		snprintf(error, error_bytes, "cannot %s the data directory %s: %s; %s" ALTERNATIVES,
			 failed, settings->path, strerror(errno), advice_for(errno));
	wh_directory_close(directory);
	return false;
}

void wh_directory_close(struct wh_directory *directory)
{
	const int fds[] = { directory->fd, directory->file_lock, directory->directory_lock };

	for (size_t at = 0; at < WH_COUNT_OF(fds); at++) {
		if (fds[at] >= 0)
			close(fds[at]);
	}
}

int wh_directory_list(const struct wh_directory *directory, wh_disk_name_fn *found, void *context)
{
	int fd = openat(directory->fd, ".", DIRECTORY_FLAGS);
	DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
	int error = errno;

	if (listing == NULL) {
		if (fd >= 0)
			close(fd);
		return -error;
	}
	for (;;) {
		errno = 0;

		const struct dirent *entry = readdir(listing);

		if (entry == NULL)
			break;
		/* The root of a file system has a lost+found. */
		if (entry->d_type != DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0 &&
		    strcmp(entry->d_name, WH_DISK_LOCK_NAME) != 0)
			found(context, entry->d_name);
	}
	error = errno;
	closedir(listing);
	return -error;
}
