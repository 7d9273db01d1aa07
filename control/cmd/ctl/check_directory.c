#include "control/cmd/ctl/check_directory.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static int list(struct wh_disk *disk, wh_disk_name_fn *found, void *context)
{
	struct wh_ctl_directory *directory = WH_CONTAINER_OF(disk, struct wh_ctl_directory, disk);
	struct dirent **entries;
	int count = scandirat(directory->fd, ".", &entries, NULL, NULL);

	if (count < 0)
		return -errno;
	for (int at = 0; at < count; at++) {
		const char *name = entries[at]->d_name;

		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
		    strcmp(name, WH_DISK_LOCK_NAME) != 0)
			found(context, name);
		free(entries[at]);
	}
	free(entries);
	return 0;
}

static void close_file(struct wh_ctl_directory *directory)
{
	if (directory->file >= 0)
		close(directory->file);
	directory->file = -1;
}

static int open_file(struct wh_ctl_directory *directory, const char *name, int flags)
{
	if (directory->file >= 0 && flags == 0 && strcmp(name, directory->file_name) == 0)
		return 0;
	close_file(directory);
	/* O_NONBLOCK, so that a FIFO with a segment's name cannot hang the check. */
	flags |= O_CLOEXEC | O_NONBLOCK | (directory->is_writable ? O_RDWR : O_RDONLY);
	directory->file = openat(directory->fd, name, flags, S_IRUSR | S_IWUSR);
	memcpy(directory->file_name, name, sizeof(directory->file_name));
	return directory->file < 0 ? -1 : 0;
}

static int64_t read_piece(struct wh_ctl_directory *directory, struct wh_disk_piece piece,
			  uint64_t offset)
{
	size_t done = 0, step = piece.bytes;

	while (done < piece.bytes) {
		size_t bytes = WH_MIN(step, piece.bytes - done);
		ssize_t got =
			pread(directory->file, piece.data + done, bytes, (off_t)(offset + done));

		if (got == 0)
			break;
		if (got > 0) {
			done += (size_t)got;
		} else if (errno != EIO || directory->on_bad_sector == NULL) {
			return -1;
		} else if (step > WH_DISK_ALIGNMENT) {
			step = WH_DISK_ALIGNMENT;
		} else {
			struct stat status;

			/* A dead device also gives EIO past the end of the file. Stop there. */
			if (fstat(directory->file, &status) != 0)
				return -1;
			if (offset + done >= (uint64_t)status.st_size)
				break;
			directory->on_bad_sector(directory->context, directory->file_name,
						 offset + done);
			memset(piece.data + done, 0, bytes);
			done += bytes;
		}
	}
	return (int64_t)done;
}

static int write_pieces(int file, const struct wh_disk_request *request)
{
	uint64_t offset = request->offset;

	for (unsigned at = 0; at < request->piece_count; at++) {
		struct wh_disk_piece piece = request->pieces[at];

		for (size_t done = 0; done < piece.bytes;) {
			ssize_t put = pwrite(file, piece.data + done, piece.bytes - done,
					     (off_t)(offset + done));

			if (put < 0)
				return -1;
			done += (size_t)put;
		}
		offset += piece.bytes;
	}
	return request->then_sync ? fdatasync(file) : 0;
}

/* Returns -1, with errno set, if it fails. */
static int64_t execute(struct wh_ctl_directory *directory, const struct wh_disk_request *request)
{
	switch (request->op) {
	case WH_DISK_CREATE:
		if (open_file(directory, request->name, O_CREAT | O_TRUNC) != 0)
			return -1;
		errno = request->bytes > 0
				? posix_fallocate(directory->file, 0, (off_t)request->bytes)
				: 0;
		return errno != 0 ? -1 : 0;
	case WH_DISK_READ:
		return open_file(directory, request->name, 0) != 0
			       ? -1
			       : read_piece(directory, request->pieces[0], request->offset);
	case WH_DISK_WRITE:
		return open_file(directory, request->name, 0) != 0
			       ? -1
			       : write_pieces(directory->file, request);
	case WH_DISK_SYNC:
		return open_file(directory, request->name, 0) != 0 ? -1
								   : fdatasync(directory->file);
	case WH_DISK_RENAME:
		close_file(directory);
		return renameat(directory->fd, request->name, directory->fd, request->new_name);
	case WH_DISK_REMOVE:
		close_file(directory);
		return unlinkat(directory->fd, request->name, 0);
	default:
		return fsync(directory->fd);
	}
}

static void run(struct wh_disk *disk, struct wh_disk_request *request)
{
	struct wh_ctl_directory *directory = WH_CONTAINER_OF(disk, struct wh_ctl_directory, disk);

	if (!directory->is_writable && request->op != WH_DISK_READ)
		request->result = -EROFS;
	else if ((request->result = execute(directory, request)) < 0)
		request->result = -errno;
}

static int open_directory(struct wh_ctl_directory *directory, const char *path, bool is_writable)
{
	static const struct wh_disk_ops ops = { .list = list, .run = run };
	int fd = open(path, DIRECTORY_FLAGS);

	if (fd < 0) {
		int status = errno == EACCES ? EX_NOPERM : EX_NOINPUT;

		warn("cannot open the directory %s", path);
		return is_writable ? EX_CANTCREAT : status;
	}
	*directory = (struct wh_ctl_directory){ { &ops, path }, fd, -1, is_writable, .file = -1 };
	return EX_OK;
}

/* Locks the directory and its lock file, as a broker does. A reader does not create the lock file:
 * if there is none, no broker holds it. Returns -1 and sets errno on failure. */
static int take_locks(struct wh_ctl_directory *directory)
{
	int how = (directory->is_writable ? LOCK_EX : LOCK_SH) | LOCK_NB;
	int flags = O_CLOEXEC | O_NONBLOCK | (directory->is_writable ? O_RDWR | O_CREAT : O_RDONLY);

	if (flock(directory->fd, how) != 0 && errno == EWOULDBLOCK)
		return -1;
	directory->lock = openat(directory->fd, WH_DISK_LOCK_NAME, flags, S_IRUSR | S_IWUSR);
	if (directory->lock < 0)
		return errno == ENOENT && !directory->is_writable ? 0 : -1;
	return flock(directory->lock, how);
}

static int lock(struct wh_ctl_directory *directory)
{
	const char *path = directory->disk.path;

	if (take_locks(directory) == 0)
		return EX_OK;
	if (errno == EWOULDBLOCK) {
		warnx("%s is in use by a broker or a salvage. Stop that first", path);
		return EX_TEMPFAIL;
	}
	if (errno == EACCES && !directory->is_writable) {
		warnx("no permission to lock %s. Run this as the broker's user or as root", path);
		return EX_NOPERM;
	}
	warn("cannot lock %s", path);
	return directory->is_writable ? EX_CANTCREAT : EX_IOERR;
}

int wh_ctl_directory_open(struct wh_ctl_directory *directory, const char *path)
{
	int status = open_directory(directory, path, false);

	if (status != EX_OK)
		return status;
	status = lock(directory);
	if (status != EX_OK)
		wh_ctl_directory_close(directory);
	return status;
}

/* Whether `path`, which need not exist yet, is `directory` or lies below it. */
static bool is_within(const char *path, const char *directory)
{
	char copy[PATH_MAX], inner[PATH_MAX], outer[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	if (realpath(directory, outer) == NULL ||
	    (realpath(path, inner) == NULL && realpath(dirname(copy), inner) == NULL))
		return false;

	size_t length = strlen(outer);

	return strncmp(inner, outer, length) == 0 &&
	       (inner[length] == '/' || inner[length] == '\0');
}

static void note_entry(void *context, const char *name)
{
	/* The root of a new file system has lost+found, and counts as empty. */
	*(bool *)context |= strcmp(name, "lost+found") != 0;
}

static int sync_parent(int fd)
{
	int parent = openat(fd, "..", DIRECTORY_FLAGS);
	int result = parent < 0 || fsync(parent) != 0 ? -errno : 0;

	if (parent >= 0)
		close(parent);
	return result;
}

static int check_empty(struct wh_ctl_directory *directory)
{
	bool is_occupied = false;
	int error = list(&directory->disk, note_entry, &is_occupied);

	if (error != 0)
		warnx("cannot use %s: %s", directory->disk.path, strerror(-error));
	else if (is_occupied)
		warnx("%s is not empty. Salvage into a new or an empty directory",
		      directory->disk.path);
	return error == 0 && !is_occupied ? EX_OK : EX_CANTCREAT;
}

/* Checks twice that the directory is empty. The first check avoids leaving a lock file in a
 * directory that is refused. The second is under the lock, so no broker can race with it. */
static int claim(struct wh_ctl_directory *directory, bool is_new)
{
	int error = is_new ? sync_parent(directory->fd) : 0;

	if (error != 0) {
		warnx("cannot use %s: %s", directory->disk.path, strerror(-error));
		return EX_CANTCREAT;
	}

	int status = check_empty(directory);

	if (status == EX_OK)
		status = lock(directory);
	return status == EX_OK ? check_empty(directory) : status;
}

int wh_ctl_directory_create(struct wh_ctl_directory *directory, const char *path,
			    const struct wh_ctl_directory *source)
{
	if (is_within(path, source->disk.path)) {
		warnx("%s is within %s, which must not change. Salvage to somewhere else", path,
		      source->disk.path);
		return EX_CANTCREAT;
	}

	bool is_new = mkdir(path, S_IRWXU) == 0;

	if (!is_new && errno != EEXIST) {
		warn("cannot create %s", path);
		return EX_CANTCREAT;
	}

	int status = open_directory(directory, path, true);

	if (status != EX_OK)
		return status;
	status = claim(directory, is_new);
	if (status != EX_OK)
		wh_ctl_directory_close(directory);
	return status;
}

void wh_ctl_directory_close(struct wh_ctl_directory *directory)
{
	close_file(directory);
	if (directory->lock >= 0)
		close(directory->lock);
	close(directory->fd);
}
