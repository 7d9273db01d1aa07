/* What this process is allowed: capabilities, device files and resource limits. A command that
 * mends one acts on the shell that ran the doctor, and its comment says the same for systemd. */
#include <inttypes.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/cmd/doctor/exam.h"

#define UNLIMITED UINT64_MAX

/* Beyond one for each huge page: the log, the store, vfio and so on. */
#define SPARE_FILES 64
#define FILES_FOR_SOCKETS 65536

static const char *const capability_names[] = {
	[CAP_NET_ADMIN] = "CAP_NET_ADMIN",
	[CAP_NET_RAW] = "CAP_NET_RAW",
	[CAP_SYS_RAWIO] = "CAP_SYS_RAWIO",
	[CAP_SYS_ADMIN] = "CAP_SYS_ADMIN",
};

/* In a user namespace, which maps fewer than all users, only those over its network count. */
static uint64_t capabilities_of(struct wh_exam *exam)
{
	const char *mask = wh_exam_field(wh_exam_read(exam, "/proc/self/status"), "CapEff:");
	const char *users = wh_exam_read(exam, "/proc/self/uid_map");
	uint64_t held = mask != NULL ? strtoull(mask, NULL, 16) : 0;

	if (*users != '\0' && strstr(users, " 4294967295") == NULL)
		held &= wh_bit(CAP_NET_RAW) | wh_bit(CAP_NET_ADMIN);
	return held;
}

void wh_exam_need_capabilities(struct wh_exam *exam, uint64_t capabilities, const char *purpose)
{
	const char *names = "";

	if ((capabilities & ~capabilities_of(exam)) == 0)
		return;
	WH_FOR_EACH_BIT(bit, capabilities)
		names = wh_exam_format(exam, "%s %s", names, capability_names[bit]);
	wh_exam_say(exam, WH_ERROR, "access", "%s needs root, or the capabilities %s", purpose,
		    names + 1);
	wh_exam_mend(exam, "# start it with sudo, or with systemd's AmbientCapabilities=%s",
		     names + 1);
}

void wh_exam_need_device_file(struct wh_exam *exam, const char *path, const char *module)
{
	if (wh_exam_may(exam, R_OK | W_OK, "%s", path)) {
		wh_exam_say(exam, WH_FINE, "access", "this user may open %s", path);
	} else if (wh_exam_may(exam, F_OK, "%s", path)) {
		wh_exam_say(exam, WH_ERROR, "access", "this user may not open %s", path);
		wh_exam_mend(exam, "chown %u %s && chmod u+rw %s", geteuid(), path, path);
	} else {
		wh_exam_say(exam, WH_ERROR, "access", "there is no %s", path);
		wh_exam_mend(exam, "modprobe %s  # in a container, pass it in: --device %s", module,
			     path);
	}
}

static uint64_t limit_of(struct wh_exam *exam, const char *name, bool is_hard)
{
	const char *value = wh_exam_field(wh_exam_read(exam, "/proc/self/limits"), name);

	if (value != NULL && is_hard) {
		value += strcspn(value, " ");
		value += strspn(value, " ");
	}
	return value == NULL || *value == 'u' ? UNLIMITED : wh_exam_number(value);
}

static void mend_limit(struct wh_exam *exam, const char *option, const char *setting)
{
	wh_exam_mend(
		exam, "prlimit --pid %" PRIu64 " %s  # with systemd: %s",
		wh_exam_number(wh_exam_field(wh_exam_read(exam, "/proc/self/status"), "PPid:")),
		option, setting);
}

static void check_locked_memory(struct wh_exam *exam)
{
	uint64_t limit = limit_of(exam, "Max locked memory", false);
	uint64_t bytes =
		wh_align_up(exam->subject->packet_memory_bytes, WH_MAX(exam->page_bytes, WH_MIB));

	if (limit >= bytes || (capabilities_of(exam) & wh_bit(CAP_IPC_LOCK)) != 0) {
		wh_exam_say(exam, WH_FINE, "memlock", "the packet buffers may be locked in memory");
		return;
	}
	wh_exam_say(exam, WH_ERROR, "memlock",
		    "the device needs %" PRIu64 " MiB locked in memory, and the limit is %" PRIu64
		    " KiB",
		    bytes / WH_MIB, limit / WH_KIB);
	mend_limit(exam, "--memlock=unlimited", "LimitMEMLOCK=infinity");
}

/* The broker raises its own soft limit to the hard one. */
static void check_files(struct wh_exam *exam)
{
	uint64_t limit = limit_of(exam, "Max open files", true);
	uint64_t pages =
		exam->page_bytes != 0 ? exam->subject->packet_memory_bytes / exam->page_bytes : 0;

	if (pages > 0 && limit < pages + SPARE_FILES) {
		wh_exam_say(exam, WH_ERROR, "open files",
			    "the limit is %" PRIu64 ", and DPDK opens one for each of %" PRIu64
			    " huge pages",
			    limit, pages);
	} else if (exam->settings->listen != NULL && limit < FILES_FOR_SOCKETS) {
		wh_exam_say(exam, WH_ADVICE, "open files",
			    "the limit is %" PRIu64 ", and each client of --listen takes one",
			    limit);
	} else {
		wh_exam_say(exam, WH_FINE, "open files", "the limit is %" PRIu64, limit);
		return;
	}
	mend_limit(exam, "--nofile=524288", "LimitNOFILE=524288");
}

static void check_address_space(struct wh_exam *exam)
{
	uint64_t limit = limit_of(exam, "Max address space", false);

	if (limit > exam->subject->address_space_bytes)
		return;
	wh_exam_say(exam, WH_ERROR, "address space",
		    "the broker reserves %zu MiB, and the limit is %" PRIu64,
		    exam->subject->address_space_bytes / WH_MIB, limit / WH_MIB);
	mend_limit(exam, "--as=unlimited", "LimitAS=infinity");
}

void wh_exam_limits(struct wh_exam *exam)
{
	if (exam->pins_memory)
		check_locked_memory(exam);
	check_files(exam);
	check_address_space(exam);
}
