#include "control/cmd/ctl/private_file.h"

#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In a shared directory, another user could have left a pipe there to read the passwords from. */
static bool is_trusted_pipe(const struct stat *status)
{
	return (S_ISFIFO(status->st_mode) || S_ISCHR(status->st_mode)) &&
	       (status->st_uid == geteuid() || status->st_uid == 0);
}

static int open_pipe(const char *path)
{
	struct stat status;

	if (stat(path, &status) == 0 && is_trusted_pipe(&status)) {
		int fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);

		if (fd < 0) {
			warn("cannot open %s", path);
			return -1;
		}
		/* Check again, since the path may have been replaced after the stat. */
		if (fstat(fd, &status) == 0 && is_trusted_pipe(&status))
			return fd;
		close(fd);
	}
	warnx("%s exists, and is neither a plain file nor a pipe of yours. Choose another name",
	      path);
	return -1;
}

/* An old file is not reused, since whoever has it open could go on reading it. */
static int open_privately(const char *path)
{
	struct stat status;
	bool exists = lstat(path, &status) == 0;

	if (exists && !S_ISREG(status.st_mode))
		return open_pipe(path);

	int fd = exists && unlink(path) != 0
			 ? -1
			 : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		warn("cannot create %s", path);
	return fd;
}

FILE *wh_private_file_create(const char *path)
{
	int fd = strcmp(path, "-") == 0 ? STDOUT_FILENO : open_privately(path);
	FILE *file = fd >= 0 ? fdopen(fd, "w") : NULL;

	if (fd >= 0 && file == NULL)
		warn("cannot write %s", path);
	return file;
}
