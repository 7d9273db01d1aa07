/* Where the data goes, and what would write it. */
#include <unistd.h>

#include "control/cmd/doctor/exam.h"

static const char *parent_of(struct wh_exam *exam, const char *path)
{
	size_t length = strlen(path);

	while (length > 1 && path[length - 1] == '/')
		length--;
	while (length > 0 && path[length - 1] != '/')
		length--;
	if (length == 0)
		return ".";
	return wh_exam_format(exam, "%.*s", (int)WH_MAX(length - 1, 1), path);
}

/* The directory itself, or the one in which the broker would begin to make it. */
static const char *first_written(struct wh_exam *exam)
{
	const char *path = exam->settings->data_dir;

	while (!wh_exam_may(exam, F_OK, "%s", path) && strlen(path) > 1) {
		path = parent_of(exam, path);
		if (!exam->settings->data_dir_is_default)
			break;
	}
	return path;
}

static void check_directory(struct wh_exam *exam)
{
	const char *path = exam->settings->data_dir, *written = first_written(exam);

	if (wh_exam_may(exam, W_OK | X_OK | (written == path ? R_OK : 0), "%s/.", written)) {
		wh_exam_say(exam, WH_FINE, "data", "it is kept in %s", path);
		return;
	}
	wh_exam_say(exam, WH_ERROR, "data",
		    "it would be kept in %s, but %s is no directory that this user may write to",
		    path, written);
	wh_exam_mend(exam, "install -d -o %u -m 700 %s  # or give --data-dir or --in-memory",
		     geteuid(), path);
}

static void check_uring(struct wh_exam *exam)
{
	if (exam->subject->uring_error == 0) {
		wh_exam_say(exam, WH_FINE, "io_uring", "it can be used for the disk");
		return;
	}
	wh_exam_say(exam, WH_ADVICE, "io_uring",
		    "it cannot be used (%s), so plain threads would serve the disk",
		    strerror(-exam->subject->uring_error));
	if (wh_exam_number(wh_exam_read(exam, "/proc/sys/kernel/io_uring_disabled")) != 0)
		wh_exam_mend(exam, "sysctl kernel.io_uring_disabled=0");
	else
		wh_exam_mend(exam, "# use Linux 5.15 or later, and let any seccomp profile allow "
				   "io_uring_setup, io_uring_enter and io_uring_register");
}

void wh_exam_store(struct wh_exam *exam)
{
	if (exam->settings->data_dir == NULL) {
		wh_exam_say(exam, WH_FINE, "data",
			    "it is kept in memory only, and lost at a restart");
		return;
	}
	check_directory(exam);
	check_uring(exam);
}
