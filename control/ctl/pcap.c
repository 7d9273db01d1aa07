/* The layout is that of pcap-savefile(5), in the host's byte order, which the magic number shows.
 */
#include "control/ctl/pcap.h"

#include <err.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/ctl/capture_stream.h"

#define MAGIC_NANOSECONDS 0xa1b23c4d
#define LINK_ETHERNET 1
#define SECOND_NS 1000000000

/* Constant. */
static const struct file_header {
	uint32_t magic;
	uint16_t major, minor;
	uint32_t reserved[2], frame_bytes_max, link;
} file_header = { MAGIC_NANOSECONDS, 2, 4, { 0 }, WH_CAPTURE_FRAME_BYTES_MAX, LINK_ETHERNET };

_Static_assert(sizeof(file_header) == WH_CAPTURE_FILE_HEADER_BYTES, "the broker counts on it");

/* In a shared directory, another user could have left a pipe there to read the passwords from. */
static bool is_own_stream(const struct stat *status)
{
	return (S_ISFIFO(status->st_mode) || S_ISCHR(status->st_mode)) &&
	       (status->st_uid == geteuid() || status->st_uid == 0);
}

static int open_stream(const char *path)
{
	struct stat status;

	if (stat(path, &status) == 0 && is_own_stream(&status)) {
		int fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);

		if (fd < 0) {
			warn("cannot open %s", path);
			return -1;
		}
		/* The name may have changed hands in between. */
		if (fstat(fd, &status) == 0 && is_own_stream(&status))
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
		return open_stream(path);

	int fd = exists && unlink(path) != 0
			 ? -1
			 : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		warn("cannot create %s", path);
	return fd;
}

FILE *wh_pcap_create(const char *path)
{
	static char buffer[WH_CAPTURE_FRAME_BYTES_MAX];
	int fd = strcmp(path, "-") == 0 ? STDOUT_FILENO : open_privately(path);

	if (fd < 0)
		return NULL;

	FILE *file = fdopen(fd, "w");

	if (file == NULL) {
		warn("cannot write %s", path);
		return NULL;
	}
	setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	fwrite(&file_header, sizeof(file_header), 1, file);
	return file;
}

void wh_pcap_write(FILE *file, uint64_t unix_ns, struct wh_bytes frame)
{
	uint32_t header[] = { (uint32_t)(unix_ns / SECOND_NS), (uint32_t)(unix_ns % SECOND_NS),
			      (uint32_t)frame.size, (uint32_t)frame.size };

	fwrite(header, sizeof(header), 1, file);
	fwrite(frame.data, 1, frame.size, file);
}
