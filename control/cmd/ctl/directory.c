/* Opens and locks the directories of check_store and backup, and does their I/O with plain system
 * calls. */
#include "control/cmd/ctl/directory.h"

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

#include "control/store/recovery.h"
#include "dataplane/lib/assert.h"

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

static int write_piece(int file, struct wh_disk_piece piece, uint64_t offset)
{
	for (size_t done = 0; done < piece.bytes;) {
		ssize_t put =
			pwrite(file, piece.data + done, piece.bytes - done, (off_t)(offset + done));

		if (put < 0)
			return -1;
		done += (size_t)put;
	}
	return 0;
}

/* Returns -1, with errno set, if it fails. */
static int64_t execute(struct wh_ctl_directory *directory, const struct wh_disk_request *request)
{
	enum wh_disk_op op = request->op;

	WH_ASSERT(op != WH_DISK_REMOVE && op != WH_DISK_EXCHANGE && request->piece_count <= 1 &&
		  !request->then_sync);
	if (op == WH_DISK_SYNC_DIRECTORY)
		return fsync(directory->fd);
	if (op == WH_DISK_RENAME) {
		close_file(directory);
		return renameat(directory->fd, request->name, directory->fd, request->new_name);
	}
	if (open_file(directory, request->name, op == WH_DISK_CREATE ? O_CREAT | O_TRUNC : 0) != 0)
		return -1;
	if (op == WH_DISK_READ)
		return read_piece(directory, request->pieces[0], request->offset);
	if (op == WH_DISK_WRITE)
		return write_piece(directory->file, request->pieces[0], request->offset);
	return op == WH_DISK_SYNC ? fdatasync(directory->file)
				  : ftruncate(directory->file, (off_t)request->bytes);
}

static void run(struct wh_disk *disk, struct wh_disk_request *request)
{
	struct wh_ctl_directory *directory = WH_CONTAINER_OF(disk, struct wh_ctl_directory, disk);

	if (!directory->is_writable && request->op != WH_DISK_READ)
		request->result = -EROFS;
	else if ((request->result = execute(directory, request)) < 0)
		request->result = -errno;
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
		warnx("%s is in use by a broker, a backup or a salvage. Stop that first", path);
		return EX_TEMPFAIL;
	}
	if (errno == EACCES && !directory->is_writable) {
		warnx("no permission to lock %s. Run this as the broker's user or as root", path);
		return EX_NOPERM;
	}
	warn("cannot lock %s", path);
	return directory->is_writable ? EX_CANTCREAT : EX_IOERR;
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

static int check_empty(struct wh_ctl_directory *directory, bool syncs_parent)
{
	bool is_occupied = false;
	int error = syncs_parent ? sync_parent(directory->fd) : 0;

	if (error == 0)
		error = list(&directory->disk, note_entry, &is_occupied);
	if (error != 0)
		warnx("cannot use %s: %s", directory->disk.path, strerror(-error));
	else if (is_occupied)
		warnx("%s is not empty. Choose a new or an empty directory", directory->disk.path);
	return error == 0 && !is_occupied ? EX_OK : EX_CANTCREAT;
}

/* A directory for writing is checked twice. The first check avoids leaving a lock file in a
 * directory that is refused. The second is under the lock, so no broker can race with it. */
static int open_and_lock(struct wh_ctl_directory *directory, const char *path, bool is_writable,
			 bool is_new)
{
	static const struct wh_disk_ops ops = { .list = list, .run = run };
	int fd = open(path, DIRECTORY_FLAGS), status;

	if (fd < 0) {
		status = errno == EACCES ? EX_NOPERM : EX_NOINPUT;
		warn("cannot open the directory %s", path);
		return is_writable ? EX_CANTCREAT : status;
	}
	*directory = (struct wh_ctl_directory){ { &ops, path }, fd,     -1,
						is_writable,    is_new, .file = -1 };
	status = is_writable ? check_empty(directory, is_new) : EX_OK;
	if (status == EX_OK)
		status = lock(directory);
	if (status == EX_OK && is_writable)
		status = check_empty(directory, false);
	if (status != EX_OK)
		wh_ctl_directory_close(directory);
	return status;
}

int wh_ctl_directory_open(struct wh_ctl_directory *directory, const char *path)
{
	return open_and_lock(directory, path, false, false);
}

int wh_ctl_directory_create(struct wh_ctl_directory *directory, const char *path,
			    const char *source)
{
	if (is_within(path, source)) {
		warnx("%s is within %s, which must not change. Choose another place", path, source);
		return EX_CANTCREAT;
	}

	bool is_new = mkdir(path, S_IRWXU) == 0;

	if (!is_new && errno != EEXIST) {
		warn("cannot create %s", path);
		return EX_CANTCREAT;
	}
	return open_and_lock(directory, path, true, is_new);
}

void wh_ctl_directory_close(struct wh_ctl_directory *directory)
{
	close_file(directory);
	if (directory->lock >= 0)
		close(directory->lock);
	close(directory->fd);
}

struct removal {
	int fd;
	const char *last;
};

static void remove_entry(void *context, const char *name)
{
	const struct removal *removal = context;
	uint64_t number;

	if (strcmp(name, removal->last) != 0 &&
	    (wh_store_file_number(name, &number) || strcmp(name, WH_NEW_CHECKPOINT_NAME) == 0))
		unlinkat(removal->fd, name, 0);
}

void wh_ctl_directory_discard(struct wh_ctl_directory *directory, const char *last)
{
	list(&directory->disk, remove_entry, &(struct removal){ directory->fd, last });
	unlinkat(directory->fd, last, 0);
	unlinkat(directory->fd, WH_DISK_LOCK_NAME, 0);
	wh_ctl_directory_close(directory);
	if (directory->is_new)
		rmdir(directory->disk.path);
}
