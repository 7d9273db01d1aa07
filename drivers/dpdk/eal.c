/* Derives the arguments of DPDK's environment abstraction layer (EAL), and starts it. */
#include <dlfcn.h>
#include <linux/mman.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#include "dataplane/lib/assert.h"
#include "drivers/dpdk/port.h"

#define DERIVED_ARGS_MAX 16
#define EXPERT_ARGS_MAX 64

/* Owner: the thread that starts the port. */
struct arguments {
	int count;
	char *values[DERIVED_ARGS_MAX + EXPERT_ARGS_MAX + 1];
	size_t text_bytes;
	char text[2 * WH_DPDK_DEVICE_BYTES_MAX];
};

WH_PRINTF(2, 3) static void add(struct arguments *arguments, const char *format, ...)
{
	char *at = arguments->text + arguments->text_bytes;
	size_t room = sizeof(arguments->text) - arguments->text_bytes;
	va_list values;

	va_start(values, format);

	int bytes = vsnprintf(at, room, format, values);

	va_end(values);
	WH_ASSERT(bytes >= 0 && (size_t)bytes < room && arguments->count < DERIVED_ARGS_MAX);
	arguments->values[arguments->count++] = at;
	arguments->text_bytes += (size_t)bytes + 1;
}

static bool expert_gave(const struct wh_dpdk_config *config, const char *option)
{
	for (unsigned at = 0; at < config->eal_arg_count; at++) {
		if (wh_bytes_start_with(wh_text(config->eal_args[at]), wh_text(option)))
			return true;
	}
	return false;
}

/* Mapping reserves the pages, so this also respects limits that the counts in sysfs do not show. */
static bool can_map_huge_pages(size_t bytes)
{
	static const unsigned page_bits[] = { 21, 30 };

	for (size_t at = 0; at < WH_COUNT_OF(page_bits); at++) {
		size_t rounded = wh_align_up(bytes, wh_bit(page_bits[at]));
		int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB |
			    (int)(page_bits[at] << MAP_HUGE_SHIFT);
		void *memory = mmap(NULL, rounded, PROT_READ | PROT_WRITE, flags, -1, 0);

		if (memory != MAP_FAILED) {
			munmap(memory, rounded);
			return true;
		}
	}
	return false;
}

/* vfio counts what a card may reach as locked memory. If the limit refuses it, DPDK carries on, and
 * the card starts but can neither send nor receive. */
static bool can_lock(size_t bytes)
{
	void *memory =
		mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

	if (memory == MAP_FAILED)
		return false;
	munmap(memory, bytes);
	return true;
}

static void add_vdev(struct arguments *arguments, const struct wh_dpdk_config *config)
{
	const char *device = config->device;
	char queues[32] = "";
	const char *frames = "";

	if (wh_dpdk_is(device, "net_af_packet")) {
		if (strstr(device, ",qpairs=") == NULL)
			snprintf(queues, sizeof(queues), ",qpairs=%u", config->core_count);
		/* The default of 512 overflows with three busy connections. */
		if (strstr(device, ",framecnt=") == NULL)
			frames = ",framecnt=2048";
	}
	add(arguments, "--no-pci");
	add(arguments, "--iova-mode=va");
	add(arguments, "--vdev=%s%s%s", device, queues, frames);
}

/* None of these leaves a file behind or looks for one, so any number of programs can run. */
static void derive(struct arguments *arguments, const struct wh_dpdk *dpdk,
		   const struct wh_dpdk_config *config)
{
	add(arguments, "wirehare");
	add(arguments, "--log-level=error");
	add(arguments, "--no-telemetry");
	/* EAL gets no threads of its own to run: ours register with it later. */
	add(arguments, "--lcores=0@%u", config->cpus[0]);
	if (dpdk->has_huge_pages) {
		add(arguments, "--in-memory");
	} else {
		add(arguments, "--no-huge");
		add(arguments, "--no-shconf");
		/* A card's buffer does not cross a page, which wastes up to half of each. */
		add(arguments, "-m%zu",
		    (dpdk->is_pci ? 2 : 1) * wh_dpdk_memory_bytes(config) / WH_MIB + 1);
	}
	if (dpdk->is_pci)
		add(arguments, "--allow=%s", config->device);
	else
		add_vdev(arguments, config);
	for (unsigned at = 0; at < config->eal_arg_count; at++)
		arguments->values[arguments->count++] = config->eal_args[at];
}

/* rte_eal_init pins its caller, and the threads that it starts must not take our signals. */
static int init_without_side_effects(struct arguments *arguments)
{
	cpu_set_t cpus;
	sigset_t ours, before;
	bool know_cpus = sched_getaffinity(0, sizeof(cpus), &cpus) == 0;

	sigemptyset(&ours);
	sigaddset(&ours, SIGHUP);
	sigaddset(&ours, SIGINT);
	sigaddset(&ours, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &ours, &before);

	int error = rte_eal_init(arguments->count, arguments->values) < 0 ? rte_errno : 0;

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (know_cpus)
		sched_setaffinity(0, sizeof(cpus), &cpus);
	return error;
}

/* af_xdp's libraries warn about matters that are normal, and DPDK gives no way to reach them. */
static void silence(const char *library, const char *set_print_name)
{
	void *handle = dlopen(library, RTLD_LAZY);
	void *(*set_print)(void *) = handle != NULL ? dlsym(handle, set_print_name) : NULL;

	if (set_print != NULL)
		set_print(NULL);
}

/* A critical line comes before an abort, after which nobody would show it. */
static ssize_t keep_log(void *context, const char *text, size_t bytes)
{
	struct wh_dpdk *dpdk = context;
	struct wh_dpdk_error kept = { dpdk->log_text, sizeof(dpdk->log_text) };

	if (rte_log_cur_msg_loglevel() <= (int)RTE_LOG_CRIT)
		fwrite(text, 1, bytes, stderr);
	else
		wh_dpdk_explain(&kept, "%.*s", (int)bytes, text);
	return (ssize_t)bytes;
}

static void capture_log(struct wh_dpdk *dpdk, const char *device)
{
	if (wh_dpdk_is(device, "net_af_xdp")) {
		silence("libbpf.so.1", "libbpf_set_print");
		silence("libxdp.so.1", "libxdp_set_print");
	}
	dpdk->log = fopencookie(dpdk, "w", (cookie_io_functions_t){ .write = keep_log });
	if (dpdk->log != NULL)
		rte_openlog_stream(dpdk->log);
}

bool wh_dpdk_eal_start(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
		       struct wh_dpdk_error *error)
{
	struct arguments arguments = { 0 };
	bool no_huge = expert_gave(config, "--no-huge");
	size_t bytes = wh_dpdk_memory_bytes(config);

	if (config->eal_arg_count > EXPERT_ARGS_MAX)
		return wh_dpdk_fail(error, "there are more than %d EAL arguments", EXPERT_ARGS_MAX);
	dpdk->has_huge_pages = !no_huge && can_map_huge_pages(bytes);
	if (dpdk->is_pci && !dpdk->has_huge_pages && !no_huge)
		return wh_dpdk_fail(error,
				    "%s needs %zu MiB of free huge pages; reserve them with "
				    "'sysctl vm.nr_hugepages=%zu'",
				    config->device, bytes / WH_MIB + 1, bytes / (2 * WH_MIB) + 1);
	if (dpdk->is_pci && dpdk->has_huge_pages && !can_lock(bytes))
		return wh_dpdk_fail(error,
				    "%s needs %zu MiB locked in memory; raise the limit with "
				    "'ulimit -l unlimited', or systemd's LimitMEMLOCK=infinity",
				    config->device, bytes / WH_MIB + 1);
	derive(&arguments, dpdk, config);
	if (!expert_gave(config, "--log-level"))
		capture_log(dpdk, config->device);

	int failure = init_without_side_effects(&arguments);

	if (failure != 0)
		return wh_dpdk_fail(error, "DPDK did not start with device %s: %s", config->device,
				    rte_strerror(failure));
	dpdk->eal_started = true;
	return true;
}

void wh_dpdk_eal_release_log(struct wh_dpdk *dpdk, struct wh_dpdk_error *error)
{
	if (dpdk->log == NULL)
		return;
	/* The stream stays open, in case one of EAL's threads is writing to it. */
	rte_openlog_stream(stderr);
	fflush(dpdk->log);
	if (error == NULL)
		return;

	char *rest = dpdk->log_text;

	for (const char *line, *lead = ". DPDK said: "; (line = strsep(&rest, "\n")) != NULL;) {
		if (*line != '\0') {
			wh_dpdk_explain(error, "%s%s", lead, line);
			lead = "; ";
		}
	}
}

void wh_dpdk_eal_stop(struct wh_dpdk *dpdk)
{
	if (dpdk->eal_started)
		rte_eal_cleanup();
	if (dpdk->log != NULL)
		fclose(dpdk->log);
}
