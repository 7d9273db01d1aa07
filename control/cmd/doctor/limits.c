/* Checks this process's capabilities, device files and resource limits. The fix for a limit acts on
 * the shell that ran the doctor, and its comment gives the setting for systemd. */
#include <inttypes.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/cmd/doctor/check.h"

#define UNLIMITED UINT64_MAX

/* Descriptors needed besides one for each huge page: for the log, the store, vfio and so on. */
#define SPARE_FILES 64
#define FILES_FOR_SOCKETS 65536

static const char *const capability_names[] = {
	[CAP_NET_ADMIN] = "CAP_NET_ADMIN",
	[CAP_NET_RAW] = "CAP_NET_RAW",
	[CAP_SYS_RAWIO] = "CAP_SYS_RAWIO",
	[CAP_SYS_ADMIN] = "CAP_SYS_ADMIN",
};

/* In a user namespace, which maps fewer than all users, only the network capabilities count. */
static uint64_t capabilities_of(struct wh_check_ctx *ctx)
{
	const char *mask = wh_doctor_field(wh_doctor_read(ctx, "/proc/self/status"), "CapEff:");
	const char *users = wh_doctor_read(ctx, "/proc/self/uid_map");
	uint64_t held = mask != NULL ? strtoull(mask, NULL, 16) : 0;

	if (*users != '\0' && strstr(users, " 4294967295") == NULL)
		held &= wh_bit(CAP_NET_RAW) | wh_bit(CAP_NET_ADMIN);
	return held;
}

void wh_check_capabilities(struct wh_check_ctx *ctx, uint64_t capabilities, const char *purpose)
{
	const char *names = "";

	if ((capabilities & ~capabilities_of(ctx)) == 0)
		return;
	WH_FOR_EACH_BIT(bit, capabilities)
		names = wh_doctor_format(ctx, "%s %s", names, capability_names[bit]);
	wh_doctor_report(ctx, WH_ERROR, "access", "%s needs root, or the capabilities %s", purpose,
			 names + 1);
	wh_doctor_fix(ctx, "# start it with sudo, or with systemd's AmbientCapabilities=%s",
		      names + 1);
}

void wh_check_device_file(struct wh_check_ctx *ctx, const char *path, const char *module)
{
	if (wh_doctor_access(ctx, R_OK | W_OK, "%s", path)) {
		wh_doctor_report(ctx, WH_PASSED, "access", "this user may open %s", path);
	} else if (wh_doctor_access(ctx, F_OK, "%s", path)) {
		wh_doctor_report(ctx, WH_ERROR, "access", "this user may not open %s", path);
		wh_doctor_fix(ctx, "chown %u %s && chmod u+rw %s", geteuid(), path, path);
	} else {
		wh_doctor_report(ctx, WH_ERROR, "access", "there is no %s", path);
		wh_doctor_fix(ctx, "modprobe %s  # in a container, pass it in: --device %s", module,
			      path);
	}
}

static uint64_t limit_of(struct wh_check_ctx *ctx, const char *name, bool is_hard)
{
	const char *value = wh_doctor_field(wh_doctor_read(ctx, "/proc/self/limits"), name);

	if (value != NULL && is_hard) {
		value += strcspn(value, " ");
		value += strspn(value, " ");
	}
	return value == NULL || *value == 'u' ? UNLIMITED : wh_doctor_number(value);
}

static void fix_limit(struct wh_check_ctx *ctx, const char *option, const char *setting)
{
	wh_doctor_fix(ctx, "prlimit --pid %" PRIu64 " %s  # with systemd: %s",
		      wh_doctor_number(
			      wh_doctor_field(wh_doctor_read(ctx, "/proc/self/status"), "PPid:")),
		      option, setting);
}

static void check_locked_memory(struct wh_check_ctx *ctx)
{
	uint64_t limit = limit_of(ctx, "Max locked memory", false);
	uint64_t bytes =
		wh_align_up(ctx->input->packet_memory_bytes, WH_MAX(ctx->page_bytes, WH_MIB));

	if (limit >= bytes || (capabilities_of(ctx) & wh_bit(CAP_IPC_LOCK)) != 0) {
		wh_doctor_report(ctx, WH_PASSED, "memlock",
				 "the packet buffers may be locked in memory");
		return;
	}
	wh_doctor_report(ctx, WH_ERROR, "memlock",
			 "the device needs %" PRIu64
			 " MiB locked in memory, and the limit is %" PRIu64 " KiB",
			 bytes / WH_MIB, limit / WH_KIB);
	fix_limit(ctx, "--memlock=unlimited", "LimitMEMLOCK=infinity");
}

/* The broker raises its own soft limit to the hard one. */
static void check_files(struct wh_check_ctx *ctx)
{
	uint64_t limit = limit_of(ctx, "Max open files", true);
	uint64_t pages =
		ctx->page_bytes != 0 ? ctx->input->packet_memory_bytes / ctx->page_bytes : 0;

	if (pages > 0 && limit < pages + SPARE_FILES) {
		wh_doctor_report(ctx, WH_ERROR, "open files",
				 "the limit is %" PRIu64 ", and DPDK opens one for each of %" PRIu64
				 " huge pages",
				 limit, pages);
	} else if (ctx->settings->listen.count > 0 && limit < FILES_FOR_SOCKETS) {
		wh_doctor_report(ctx, WH_ADVICE, "open files",
				 "the limit is %" PRIu64 ", and each client of --listen takes one",
				 limit);
	} else {
		wh_doctor_report(ctx, WH_PASSED, "open files", "the limit is %" PRIu64, limit);
		return;
	}
	fix_limit(ctx, "--nofile=524288", "LimitNOFILE=524288");
}

static void check_address_space(struct wh_check_ctx *ctx)
{
	uint64_t limit = limit_of(ctx, "Max address space", false);

	if (limit > ctx->input->address_space_bytes)
		return;
	wh_doctor_report(ctx, WH_ERROR, "address space",
			 "the broker reserves %zu MiB, and the limit is %" PRIu64,
			 ctx->input->address_space_bytes / WH_MIB, limit / WH_MIB);
	fix_limit(ctx, "--as=unlimited", "LimitAS=infinity");
}

void wh_check_limits(struct wh_check_ctx *ctx)
{
	if (ctx->pins_memory)
		check_locked_memory(ctx);
	check_files(ctx);
	check_address_space(ctx);
}
