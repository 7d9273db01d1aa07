/* The entry point of wirehare doctor, which takes the broker's options. */
#include <stdlib.h>

#include "control/cmd/doctor/doctor.h"
#include "drivers/disk/disk.h"
#include "drivers/host/host.h"
#include "drivers/link/secret.h"

#define ERROR_BYTES 1024

static const char help[] =
	"Usage: wirehare doctor [--config FILE] [--nic DEVICE] [OPTION...] [-- EAL-ARGUMENT...]\n"
	"Checks whether the broker can start here with these options, which wirehare --help "
	"lists.\n"
	"--address may be left out. It changes nothing, and prints the commands that mend what it\n"
	"finds. Run it as the user, and with the limits, that the broker will have.\n"
	"\n"
	"Exit status: 0 the broker can start, 1 it cannot, 2 bad usage.\n";

static bool has_option(int argc, char **argv, const char *option)
{
	for (int at = 1; at < argc && strcmp(argv[at], "--") != 0; at++) {
		if (wh_bytes_equal(wh_bytes_of(argv[at], strcspn(argv[at], "=")), wh_text(option)))
			return true;
	}
	return false;
}

/* broker.c reserves a heap for each data core, control, the management thread and the store. */
static size_t address_space_bytes(const struct wh_settings *settings)
{
	size_t heaps = wh_settings_data_cores(settings) + 2 + (settings->data_dir != NULL);

	return heaps * wh_settings_heap_bytes(settings);
}

/* These two return `error`, or NULL if the driver would start. */
static const char *try_secret(const struct wh_settings *settings, char error[ERROR_BYTES])
{
	SSL_CTX *context = wh_link_tls_create(settings->cluster.secret_file, error, ERROR_BYTES);

	if (context == NULL)
		return error;
	wh_link_tls_destroy(context);
	return NULL;
}

/* The client connects, and rings its doorbell, only for a request. */
static const char *try_etcd(const struct wh_settings *settings, char error[ERROR_BYTES])
{
	struct wh_etcd *etcd = wh_etcd_start(&settings->cluster.etcd, error, ERROR_BYTES);

	if (etcd == NULL)
		return error;
	wh_etcd_stop(etcd);
	return NULL;
}

int wh_doctor_main(int argc, char **argv)
{
	struct wh_settings settings;
	char secret_error[ERROR_BYTES], etcd_error[ERROR_BYTES];

	if (has_option(argc, argv, "--help") || has_option(argc, argv, "-h")) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	wh_settings_read(&settings, argc, argv, false);

	struct wh_doctor_input input = {
		.settings = &settings,
		.packet_memory_bytes =
			settings.nic.device != NULL ? wh_dpdk_memory_bytes(&settings.nic) : 0,
		.address_space_bytes = address_space_bytes(&settings),
		.memory_limit_bytes = wh_host_memory_bytes(),
		.uring_error = settings.data_dir != NULL ? wh_disk_probe_uring() : 0,
		.root = "",
		.plugin_directory = WH_DPDK_PLUGIN_DIRECTORY,
	};

	if (wh_settings_is_clustered(&settings)) {
		input.secret_error = try_secret(&settings, secret_error);
		input.etcd_error = try_etcd(&settings, etcd_error);
	}
	return wh_doctor_run(&input, stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
