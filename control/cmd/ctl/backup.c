#include "control/cmd/ctl/backup.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sysexits.h>
#include <unistd.h>

#include "control/cmd/ctl/call.h"
#include "control/cmd/ctl/directory.h"
#include "control/mgmt/format.h"
#include "control/store/recovery.h"
#include "drivers/host/host.h"

#define STEP_BYTES WH_MIB
#define SYNC_BYTES (16 * WH_MIB) /* so that no sync takes long, even for a huge message */
#define RENEW_US WH_SECOND_US
#define WAIT_US (10 * WH_MILLISECOND_US)
#define TERMINAL_PROGRESS_US (200 * WH_MILLISECOND_US)
#define LOG_PROGRESS_US (10 * WH_SECOND_US)

/* Owner: wirehare-ctl's one thread. */
struct backup {
	const char *socket_path;
	unsigned timeout_s;
	const struct wh_ctl_format *format;

	json_t *snapshot; /* the fields of the broker's latest answer */
	uint64_t asked_us;
	bool is_reachable; /* the broker answered the latest request */
	char source_path[PATH_MAX];
	int source; /* the broker's data directory */
	struct wh_ctl_directory target;

	uint64_t copied_files, copied_bytes;
	uint64_t shown_us;
	bool is_line_open; /* the progress line on a terminal has no line feed yet */
};

static volatile sig_atomic_t caught_signal;

static void on_signal(int number)
{
	caught_signal = number;
}

static uint64_t field(const struct backup *backup, const char *name)
{
	return (uint64_t)json_integer_value(json_object_get(backup->snapshot, name));
}

static double mib_of(uint64_t bytes)
{
	return (double)bytes / WH_MIB;
}

static void end_line(struct backup *backup)
{
	if (backup->is_line_open)
		fputc('\n', stderr);
	backup->is_line_open = false;
}

static void show_progress(struct backup *backup, bool is_forced)
{
	bool is_terminal = isatty(STDERR_FILENO);
	uint64_t now_us = wh_host_now_us();
	uint64_t due_us = backup->shown_us + (is_terminal ? TERMINAL_PROGRESS_US : LOG_PROGRESS_US);
	uint64_t total = WH_MAX(field(backup, "bytes"), backup->copied_bytes);

	if (backup->format->quiet || (now_us < due_us && !is_forced))
		return;
	fprintf(stderr, "%sCopied %.1f of %.1f MiB, %" PRIu64 " of %" PRIu64 " files%s",
		is_terminal ? "\r" : "", mib_of(backup->copied_bytes), mib_of(total),
		backup->copied_files, field(backup, "files"), is_terminal ? "" : "\n");
	backup->shown_us = now_us;
	backup->is_line_open = is_terminal;
}

/* Tells the broker how far the copy is. Success shows that the files copied so far are valid. */
static int ask(struct backup *backup, bool cancels)
{
	json_t *request = json_pack("{ss sI sI sb}", "command", "backup", "id",
				    (json_int_t)field(backup, "id"), "copied",
				    (json_int_t)backup->copied_files, "cancel", cancels);
	struct wh_ctl_answer answer;

	backup->asked_us = wh_host_now_us();
	backup->is_reachable =
		wh_ctl_rpc(backup->socket_path, request, wh_text(""), backup->timeout_s, &answer);

	json_t *fields = json_object_get(answer.fields, "fields");

	if (fields != NULL) {
		json_decref(backup->snapshot);
		backup->snapshot = json_incref(fields);
	} else if (backup->is_reachable && !cancels) {
		end_line(backup);
		wh_ctl_print(answer.fields, backup->format);
	}
	wh_ctl_answer_free(&answer);
	json_decref(request);
	return fields != NULL && caught_signal == 0 ? EX_OK : EX_UNAVAILABLE;
}

/* Waits while the broker finishes a checkpoint. */
static int take_snapshot(struct backup *backup)
{
	uint64_t deadline_us = wh_host_now_us() + backup->timeout_s * WH_SECOND_US;
	int status;

	while ((status = ask(backup, false)) == EX_OK && field(backup, "files") == 0) {
		if (wh_host_now_us() >= deadline_us) {
			warnx("the broker's disk did not finish a checkpoint within %u s. See its "
			      "log, or raise --timeout",
			      backup->timeout_s);
			return EX_UNAVAILABLE;
		}
		usleep(WAIT_US);
	}
	return status;
}

/* A backup on the broker's own file system must not push that below its limit. Others write there
 * too, so this is checked again as the copy goes on. */
static int check_room(struct backup *backup)
{
	uint64_t total = field(backup, "bytes"), left = total - WH_MIN(total, backup->copied_bytes);
	struct statvfs space;
	struct stat target;

	if (fstat(backup->target.fd, &target) != 0 || fstatvfs(backup->target.fd, &space) != 0 ||
	    space.f_blocks == 0)
		return EX_OK;

	bool is_shared = target.st_dev == field(backup, "device");
	uint64_t free_bytes = (uint64_t)space.f_bavail * space.f_frsize;

	if (free_bytes >= left + is_shared * field(backup, "disk_free_limit"))
		return EX_OK;
	end_line(backup);
	warnx("%.1f MiB are yet to be copied, and %s has %.1f MiB free%s", mib_of(left),
	      backup->target.disk.path, mib_of(free_bytes),
	      is_shared ? ", which would leave the broker less than its disk_free_limit" : "");
	return EX_CANTCREAT;
}

static int write_target(struct backup *backup, struct wh_disk_request request, const char *name)
{
	struct wh_disk *disk = &backup->target.disk;

	snprintf(request.name, sizeof(request.name), "%s", name);
	disk->ops->run(disk, &request);
	if (request.result >= 0)
		return EX_OK;
	end_line(backup);
	warnx("cannot write %s/%s: %s", disk->path, name, strerror((int)-request.result));
	return EX_IOERR;
}

static int apply(struct backup *backup, enum wh_disk_op op, const char *name)
{
	return write_target(backup, (struct wh_disk_request){ op, .new_name = WH_CHECKPOINT_NAME },
			    name);
}

static int fail_to_read(struct backup *backup, const char *name, const char *why)
{
	/* If the broker has let go of the file, that is the real cause. */
	int status = ask(backup, false);

	end_line(backup);
	if (status == EX_OK)
		warnx("cannot read %s/%s: %s", backup->source_path, name, why);
	return status ?: EX_IOERR;
}

/* A start on a full disk takes the size of segments from the files, so each keeps its length. */
static int create(struct backup *backup, const char *name, bool is_segment)
{
	struct wh_disk_request request = { WH_DISK_CREATE,
					   .bytes = is_segment * field(backup, "segment_bytes") };

	return check_room(backup) ?: write_target(backup, request, name);
}

/* Copies `bytes`, or with 0 the whole file. */
static int copy_content(struct backup *backup, int file, const char *name, const char *new_name,
			uint64_t bytes)
{
	static _Alignas(WH_DISK_ALIGNMENT) uint8_t buffer[STEP_BYTES];
	uint64_t end = bytes ?: UINT64_MAX;
	int status = create(backup, new_name, bytes > 0);

	for (uint64_t offset = 0; status == EX_OK && offset < end;) {
		ssize_t got = pread(file, buffer, WH_MIN(STEP_BYTES, end - offset), (off_t)offset);
		struct wh_disk_piece piece = { buffer, (size_t)WH_MAX(got, 0) };

		/* A power cut may have shortened the file by the zeroes after its last block. */
		if (got < 0 || (got == 0 && wh_block_footprint(offset) < bytes))
			return fail_to_read(backup, name,
					    got < 0 ? strerror(errno) : "it is too short");
		if (got == 0)
			break;
		status =
			write_target(backup,
				     (struct wh_disk_request){ WH_DISK_WRITE, .offset = offset,
							       .pieces = &piece, .piece_count = 1 },
				     new_name);
		offset += piece.bytes;
		backup->copied_bytes += piece.bytes;
		if (status == EX_OK && offset % SYNC_BYTES == 0)
			status = apply(backup, WH_DISK_SYNC, new_name) ?: check_room(backup);
		if (status == EX_OK &&
		    (wh_host_now_us() >= backup->asked_us + RENEW_US || caught_signal != 0))
			status = ask(backup, false);
		if (status == EX_OK)
			show_progress(backup, false);
	}
	return status ?: apply(backup, WH_DISK_SYNC, new_name);
}

static int copy_next_file(struct backup *backup)
{
	uint64_t number = field(backup, "next");
	char name[WH_DISK_NAME_BYTES];

	wh_store_file_name(name, number);

	int file = openat(backup->source, name, O_RDONLY | O_CLOEXEC);

	if (file < 0)
		return fail_to_read(backup, name, strerror(errno));
	/* The broker writes past the page cache where it can, so a cached page could be stale. */
	fcntl(file, F_SETFL, O_DIRECT);

	int status = copy_content(backup, file, name, number != 0 ? name : WH_NEW_CHECKPOINT_NAME,
				  field(backup, "next_bytes"));

	close(file);
	backup->copied_files += status == EX_OK;
	return status ?: ask(backup, false);
}

/* No broker starts on segments without a checkpoint. So the last segment is created first, and the
 * checkpoint gets its name last: what a killed backup leaves cannot pass for a store. */
static int copy_files(struct backup *backup, const char *last)
{
	int status = field(backup, "last") != 0 ? create(backup, last, true) : EX_OK;

	if (status == EX_OK)
		show_progress(backup, true);
	while (status == EX_OK && backup->copied_files < field(backup, "files"))
		status = copy_next_file(backup);
	if (status == EX_OK)
		show_progress(backup, true);
	end_line(backup);
	status = status ?: apply(backup, WH_DISK_SYNC_DIRECTORY, "");
	status = status ?: apply(backup, WH_DISK_RENAME, WH_NEW_CHECKPOINT_NAME);
	return status ?: apply(backup, WH_DISK_SYNC_DIRECTORY, "");
}

/* The path can lead to another directory, if the broker runs in a container. */
static bool open_source(struct backup *backup)
{
	const json_t *path = json_object_get(backup->snapshot, "directory");
	struct stat status;

	for (size_t at = 0; at < WH_MIN(json_array_size(path), PATH_MAX - 1); at++)
		backup->source_path[at] = (char)json_integer_value(json_array_get(path, at));
	backup->source = open(backup->source_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	bool is_open = backup->source >= 0 && fstat(backup->source, &status) == 0;

	if (is_open && status.st_dev == field(backup, "device") &&
	    status.st_ino == field(backup, "inode"))
		return true;
	warnx("cannot open the broker's data directory %s: %s. Run this where the broker runs, as "
	      "its user or as root",
	      backup->source_path, is_open ? "here that is another directory" : strerror(errno));
	return false;
}

static int copy_snapshot(struct backup *backup, const char *path)
{
	int status = open_source(backup)
			     ? wh_ctl_directory_create(&backup->target, path, backup->source_path)
			     : EX_NOINPUT;
	char last[WH_DISK_NAME_BYTES];

	wh_store_file_name(last, field(backup, "last"));
	if (status == EX_OK) {
		status = copy_files(backup, last);
		if (status == EX_OK)
			wh_ctl_directory_close(&backup->target);
		else
			wh_ctl_directory_discard(&backup->target, last);
	}
	if (backup->source >= 0)
		close(backup->source);
	return status;
}

int wh_ctl_backup(const char *socket_path, unsigned timeout_s, const char *path,
		  const struct wh_ctl_format *format)
{
	struct backup backup = { socket_path, timeout_s, format };

	/* The broker would otherwise hold an interrupted backup's files for another minute. */
	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	if (signal(SIGHUP, on_signal) == SIG_IGN)
		signal(SIGHUP, SIG_IGN);

	int status = take_snapshot(&backup) ?: copy_snapshot(&backup, path);

	if (status == EX_OK) {
		json_t *answer = json_pack("{so}", "message",
					   wh_json_format("Backed up %.1f MiB to %s",
							  mib_of(backup.copied_bytes), path));

		status = wh_ctl_print(answer, format);
		json_decref(answer);
	} else if (backup.is_reachable && field(&backup, "id") != 0) {
		ask(&backup, true);
	}
	json_decref(backup.snapshot);
	if (status != EX_OK && caught_signal != 0) {
		signal(caught_signal, SIG_DFL);
		raise(caught_signal);
	}
	return status;
}
