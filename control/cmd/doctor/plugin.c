/* Checks that DPDK has a driver for the device. Each driver is a plug-in in its own Debian package,
 * and embeds a line of JSON with the PCI ids for each name that it serves. The doctor searches the
 * files for those lines, and runs none of their code. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/cmd/doctor/check.h"

#define DESCRIPTION "PMD_INFO_STRING= {\"name\": \""

/* PCI ids, after DPDK 22.11's, only for naming a plug-in that is missing. The first match wins. */
static const struct family {
	const char *plugin;
	uint16_t vendor, first, last;
} families[] = {
	/* clang-format off */
	{ "iavf", 0x8086, 0x154c, 0x154c }, { "iavf", 0x8086, 0x1571, 0x1571 },
	{ "iavf", 0x8086, 0x1889, 0x1889 }, { "iavf", 0x8086, 0x374d, 0x37cd },
	{ "ice", 0x8086, 0x0dbd, 0x0dcd }, { "ice", 0x8086, 0x124c, 0x124f },
	{ "ice", 0x8086, 0x151d, 0x151d }, { "ice", 0x8086, 0x1591, 0x159b },
	{ "ice", 0x8086, 0x1888, 0x189a }, { "ice", 0x8086, 0x579c, 0x579f },
	{ "i40e", 0x8086, 0x0cf8, 0x0d58 }, { "i40e", 0x8086, 0x101f, 0x104f },
	{ "i40e", 0x8086, 0x1572, 0x1574 }, { "i40e", 0x8086, 0x1580, 0x158b },
	{ "i40e", 0x8086, 0x15ff, 0x15ff }, { "i40e", 0x8086, 0x374c, 0x37d3 },
	{ "igc", 0x8086, 0x0d9f, 0x0d9f }, { "igc", 0x8086, 0x125b, 0x125f },
	{ "igc", 0x8086, 0x15f2, 0x15f8 }, { "igc", 0x8086, 0x3100, 0x3102 },
	{ "igc", 0x8086, 0x5503, 0x5503 }, { "idpf", 0x8086, 0x1452, 0x1452 },
	{ "fm10k", 0x8086, 0x15a4, 0x15a5 }, { "fm10k", 0x8086, 0x15d0, 0x15d0 },
	{ "ixgbe", 0x8086, 0x10b6, 0x10b6 }, { "ixgbe", 0x8086, 0x10c6, 0x10c8 },
	{ "ixgbe", 0x8086, 0x10db, 0x10e1 }, { "ixgbe", 0x8086, 0x10ec, 0x10f4 },
	{ "ixgbe", 0x8086, 0x10f7, 0x10fc }, { "ixgbe", 0x8086, 0x1507, 0x1508 },
	{ "ixgbe", 0x8086, 0x150b, 0x150b }, { "ixgbe", 0x8086, 0x1514, 0x1515 },
	{ "ixgbe", 0x8086, 0x1517, 0x1517 }, { "ixgbe", 0x8086, 0x151c, 0x151c },
	{ "ixgbe", 0x8086, 0x1528, 0x152a }, { "ixgbe", 0x8086, 0x152e, 0x152e },
	{ "ixgbe", 0x8086, 0x1530, 0x1530 }, { "ixgbe", 0x8086, 0x154a, 0x1558 },
	{ "ixgbe", 0x8086, 0x155d, 0x1565 }, { "ixgbe", 0x8086, 0x15a8, 0x15b4 },
	{ "ixgbe", 0x8086, 0x15c2, 0x15d1 }, { "ixgbe", 0x8086, 0x15e4, 0x15e5 },
	{ "e1000", 0x8086, 0x0438, 0x1f45 },
	{ "mlx4", 0x15b3, 0x1003, 0x1007 }, { "mlx5", 0x15b3, 0x1013, 0xffff },
	{ "bnx2x", 0x14e4, 0x163d, 0x16af }, { "bnxt", 0x14e4, 0, 0xffff },
	{ "bnx2x", 0x1077, 0x16a1, 0x16ad }, { "qede", 0x1077, 0, 0xffff },
	{ "hinic", 0x19e5, 0, 0x379e }, { "hns3", 0x19e5, 0xa220, 0xa22f },
	{ "ngbe", 0x8088, 0x0100, 0x010b }, { "txgbe", 0x8088, 0x1000, 0x2001 },
	{ "virtio", 0x1af4, 0x1000, 0x1041 }, { "vmxnet3", 0x15ad, 0, 0xffff },
	{ "ena", 0x1d0f, 0, 0xffff }, { "gve", 0x1ae0, 0, 0xffff },
	{ "sfc", 0x1924, 0, 0xffff }, { "sfc", 0x10ee, 0, 0xffff },
	{ "nfp", 0x19ee, 0, 0xffff }, { "nfp", 0x1da8, 0, 0xffff },
	{ "cxgbe", 0x1425, 0, 0xffff }, { "enic", 0x1137, 0, 0xffff },
	{ "atlantic", 0x1d6a, 0, 0xffff }, { "axgbe", 0x1022, 0, 0xffff },
	{ "ionic", 0x1dd8, 0, 0xffff },
	/* clang-format on */
};

static const char *const virtual_plugins[] = { "af_packet", "af_xdp", "bond", "memif", "null",
					       "pcap",      "ring",   "tap",  "vhost", "virtio" };

/* Whether a line of JSON in the plug-in lists the PCI `id`, or names a prefix of `name`. */
static bool supports(struct wh_bytes image, const char *id, const char *name)
{
	for (const uint8_t *found;
	     (found = memmem(image.data, image.size, DESCRIPTION, strlen(DESCRIPTION))) != NULL;) {
		image = wh_bytes_from(image, (size_t)(found - image.data) + strlen(DESCRIPTION));

		size_t bytes = strnlen((const char *)image.data, image.size);
		const uint8_t *quote = memchr(image.data, '"', bytes);

		if (id != NULL && memmem(image.data, bytes, id, strlen(id)) != NULL)
			return true;
		if (name != NULL && quote != NULL &&
		    wh_bytes_start_with(wh_text(name),
					wh_bytes_of(image.data, (size_t)(quote - image.data))))
			return true;
	}
	return false;
}

static bool file_supports(struct wh_check_ctx *ctx, const char *path, const char *id,
			  const char *name)
{
	int fd = open(wh_doctor_format(ctx, "%s%s", ctx->input->root, path), O_RDONLY | O_CLOEXEC);
	struct stat status;
	void *image = MAP_FAILED;

	if (fd < 0)
		return false;
	if (fstat(fd, &status) == 0)
		image = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (image == MAP_FAILED)
		return false;

	bool found = supports(wh_bytes_of(image, (size_t)status.st_size), id, name);

	munmap(image, (size_t)status.st_size);
	return found;
}

/* The plug-in directory's name ends in DPDK's ABI version, as do the files that DPDK loads. */
static const char *abi_of(const struct wh_check_ctx *ctx)
{
	const char *dash = strrchr(ctx->input->plugin_directory, '-');

	return dash != NULL ? dash + 1 : "";
}

bool wh_doctor_has_dpdk_abi(const struct wh_check_ctx *ctx, const char *version)
{
	return strverscmp(abi_of(ctx), version) >= 0;
}

static struct wh_paths installed(struct wh_check_ctx *ctx, const char *library)
{
	const char *directory = ctx->input->plugin_directory;
	struct wh_paths found =
		wh_doctor_glob(ctx, "%s/librte_%s.so.%s", directory, library, abi_of(ctx));

	return found.count > 0 ? found : wh_doctor_glob(ctx, "%s/librte_%s.so", directory, library);
}

/* Returns the name of the installed plug-in that serves the device, or NULL. */
static const char *find_plugin(struct wh_check_ctx *ctx, const char *id, const char *name)
{
	struct wh_paths files = installed(ctx, "net_*");

	for (size_t at = 0; at < files.count; at++) {
		const char *plugin = basename(files.all[at]) + strlen("librte_net_");

		if (file_supports(ctx, files.all[at], id, name))
			return wh_doctor_format(ctx, "%.*s", (int)strcspn(plugin, "."), plugin);
	}
	return NULL;
}

/* With the EAL's -d, the plug-in may come from another directory, so its absence is only advice. */
static enum wh_severity severity_if_missing(const struct wh_check_ctx *ctx)
{
	return wh_doctor_eal_argument(ctx, "-d") != NULL ? WH_ADVICE : WH_ERROR;
}

/* Debian puts a dash between a name that ends in a digit and the version. */
static void report_missing_plugin(struct wh_check_ctx *ctx, const char *library)
{
	char name[64];
	int bytes = snprintf(name, sizeof(name), "%s", library);

	for (char *at = name; (at = strchr(at, '_')) != NULL;)
		*at = '-';
	wh_doctor_report(ctx, severity_if_missing(ctx), "plug-in",
			 "DPDK's %s is not installed in %s", library, ctx->input->plugin_directory);
	wh_doctor_fix(ctx, "apt-get install librte-%s%s%u", name, name[bytes - 1] <= '9' ? "-" : "",
		      (unsigned)wh_doctor_number(abi_of(ctx)));
}

/* Returns false if there is no such driver, installed or not. */
static bool check_plugins(struct wh_check_ctx *ctx, const char *found, const char *expected)
{
	const char *library = wh_doctor_format(ctx, "net_%s", found != NULL ? found : expected);

	if (installed(ctx, "mempool_ring").count == 0)
		report_missing_plugin(ctx, "mempool_ring");
	if (found != NULL)
		wh_doctor_report(ctx, WH_PASSED, "plug-in", "DPDK's %s drives it", library);
	else if (*expected != '\0' && installed(ctx, library).count == 0)
		report_missing_plugin(ctx, library);
	else
		return false;
	return true;
}

const char *wh_check_card_plugin(struct wh_check_ctx *ctx)
{
	if (wh_dpdk_is_vmbus_id(ctx->card)) {
		check_plugins(ctx, find_plugin(ctx, NULL, "net_netvsc"), "netvsc");
		return "netvsc";
	}

	unsigned vendor = wh_doctor_read_number(ctx, WH_PCI_DEVICES "/%s/vendor", ctx->card);
	unsigned device = wh_doctor_read_number(ctx, WH_PCI_DEVICES "/%s/device", ctx->card);
	const char *found =
		find_plugin(ctx, wh_doctor_format(ctx, "[%u, %u, ", vendor, device), NULL);
	const char *expected = "";

	for (size_t at = 0; at < WH_COUNT_OF(families) && *expected == '\0'; at++) {
		const struct family *family = &families[at];

		if (vendor == family->vendor && device >= family->first && device <= family->last)
			expected = family->plugin;
	}
	if (!check_plugins(ctx, found, expected)) {
		struct wh_paths interfaces = wh_doctor_interfaces(ctx, ctx->card);

		wh_doctor_report(
			ctx, severity_if_missing(ctx), "plug-in",
			"no installed DPDK driver knows the card's id, %04x:%04x. AF_XDP works "
			"with any card that is on its kernel driver",
			vendor, device);
		wh_doctor_fix(ctx, "wirehare doctor --nic net_af_xdp0,iface=%s",
			      interfaces.count > 0 ? interfaces.all[0] : "NAME");
	}
	return found != NULL ? found : expected;
}

void wh_check_virtual_plugin(struct wh_check_ctx *ctx, const char *name)
{
	const char *expected = "";

	for (size_t at = 0; at < WH_COUNT_OF(virtual_plugins); at++) {
		if (wh_bytes_start_with(
			    wh_text(name),
			    wh_text(wh_doctor_format(ctx, "net_%s", virtual_plugins[at]))))
			expected = virtual_plugins[at];
	}
	if (check_plugins(ctx, find_plugin(ctx, NULL, name), expected))
		return;
	wh_doctor_report(
		ctx, severity_if_missing(ctx), "device",
		"%s is neither a PCI address nor a virtual device that DPDK knows, such as "
		"net_af_xdp0,iface=NAME. Choose one of this machine's cards",
		name);
	wh_doctor_list_cards(ctx);
}
