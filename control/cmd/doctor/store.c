/* Checks that the data directory can be written, and whether io_uring can be used. */
#include <unistd.h>

#include "control/cmd/doctor/check.h"

static const char *parent_of(struct wh_check_ctx *ctx, const char *path)
{
	size_t length = strlen(path);

	while (length > 1 && path[length - 1] == '/')
		length--;
	while (length > 0 && path[length - 1] != '/')
		length--;
	if (length == 0)
		return ".";
	return wh_doctor_format(ctx, "%.*s", (int)WH_MAX(length - 1, 1), path);
}

/* Returns the data directory if it exists, or else the directory in which the broker would start to
 * create it. Only the default has its parents created too. */
static const char *first_written(struct wh_check_ctx *ctx)
{
	const char *path = ctx->settings->data_dir;

	while (!wh_doctor_access(ctx, F_OK, "%s", path) && strlen(path) > 1) {
		path = parent_of(ctx, path);
		if (!ctx->settings->data_dir_is_default)
			break;
	}
	return path;
}

static void check_directory(struct wh_check_ctx *ctx)
{
	const char *path = ctx->settings->data_dir, *written = first_written(ctx);

	if (wh_doctor_access(ctx, W_OK | X_OK | (written == path ? R_OK : 0), "%s/.", written)) {
		wh_doctor_report(ctx, WH_PASSED, "data", "it is kept in %s", path);
		return;
	}
	wh_doctor_report(
		ctx, WH_ERROR, "data",
		"it would be kept in %s, but %s is no directory that this user may write to", path,
		written);
	wh_doctor_fix(ctx, "install -d -o %u -m 700 %s  # or give --data-dir or --in-memory",
		      geteuid(), path);
}

static void check_uring(struct wh_check_ctx *ctx)
{
	if (ctx->input->uring_error == 0) {
		wh_doctor_report(ctx, WH_PASSED, "io_uring", "it can be used for the disk");
		return;
	}
	wh_doctor_report(ctx, WH_ADVICE, "io_uring",
			 "it cannot be used (%s), so plain threads would serve the disk",
			 strerror(-ctx->input->uring_error));
	if (wh_doctor_read_number(ctx, "/proc/sys/kernel/io_uring_disabled") != 0)
		wh_doctor_fix(ctx, "sysctl kernel.io_uring_disabled=0");
	else
		wh_doctor_fix(ctx, "# use Linux 5.15 or later, and let any seccomp profile allow "
				   "io_uring_setup, io_uring_enter and io_uring_register");
}

void wh_check_store(struct wh_check_ctx *ctx)
{
	if (ctx->settings->data_dir == NULL) {
		wh_doctor_report(ctx, WH_PASSED, "data",
				 "it is kept in memory only, and lost at a restart");
		return;
	}
	check_directory(ctx);
	check_uring(ctx);
}
