/* Whether DPDK has a driver for the device. Each is a plug-in, in a Debian package of its own, and
 * holds a line of JSON for each name that it serves, with the PCI ids. Reading that runs
 * none of its code. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/cmd/doctor/exam.h"

#define DESCRIPTION "PMD_INFO_STRING= {\"name\": \""

/* Only for naming a plug-in that is missing, after the ids in DPDK 22.11's. The first match wins.
 * Constant. */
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

/* Whether one of the descriptions lists the id, or has a name that the device's starts with. */
static bool serves(struct wh_bytes image, const char *id, const char *name)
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

static bool file_serves(struct wh_exam *exam, const char *path, const char *id, const char *name)
{
	int fd =
		open(wh_exam_format(exam, "%s%s", exam->subject->root, path), O_RDONLY | O_CLOEXEC);
	struct stat status;
	void *image = MAP_FAILED;

	if (fd < 0)
		return false;
	if (fstat(fd, &status) == 0)
		image = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (image == MAP_FAILED)
		return false;

	bool found = serves(wh_bytes_of(image, (size_t)status.st_size), id, name);

	munmap(image, (size_t)status.st_size);
	return found;
}

/* The directory's name ends in the version of DPDK's ABI, as do the files' that DPDK loads. */
static const char *abi_of(const struct wh_exam *exam)
{
	const char *dash = strrchr(exam->subject->plugin_directory, '-');

	return dash != NULL ? dash + 1 : "";
}

static struct wh_paths installed(struct wh_exam *exam, const char *library)
{
	const char *directory = exam->subject->plugin_directory;
	struct wh_paths found =
		wh_exam_find(exam, "%s/librte_%s.so.%s", directory, library, abi_of(exam));

	return found.count > 0 ? found : wh_exam_find(exam, "%s/librte_%s.so", directory, library);
}

/* Returns the name of the installed plug-in that serves the device, or NULL. */
static const char *find_plugin(struct wh_exam *exam, const char *id, const char *name)
{
	struct wh_paths files = installed(exam, "net_*");

	for (size_t at = 0; at < files.count; at++) {
		const char *plugin = basename(files.all[at]) + strlen("librte_net_");

		if (file_serves(exam, files.all[at], id, name))
			return wh_exam_format(exam, "%.*s", (int)strcspn(plugin, "."), plugin);
	}
	return NULL;
}

/* With -d, an expert loads plug-ins from elsewhere. */
static enum wh_grade grade_of_absence(const struct wh_exam *exam)
{
	return wh_exam_eal_argument(exam, "-d") != NULL ? WH_ADVICE : WH_ERROR;
}

/* Debian puts a dash between a name that ends in a digit and the version. */
static void ask_for(struct wh_exam *exam, const char *library)
{
	char name[64];
	int bytes = snprintf(name, sizeof(name), "%s", library);

	for (char *at = name; (at = strchr(at, '_')) != NULL;)
		*at = '-';
	wh_exam_say(exam, grade_of_absence(exam), "plug-in", "DPDK's %s is not installed in %s",
		    library, exam->subject->plugin_directory);
	wh_exam_mend(exam, "apt-get install librte-%s%s%u", name, name[bytes - 1] <= '9' ? "-" : "",
		     (unsigned)wh_exam_number(abi_of(exam)));
}

/* Returns false if there is no such driver, installed or not. */
static bool judge(struct wh_exam *exam, const char *found, const char *expected)
{
	const char *library = wh_exam_format(exam, "net_%s", found != NULL ? found : expected);

	if (installed(exam, "mempool_ring").count == 0)
		ask_for(exam, "mempool_ring");
	if (found != NULL)
		wh_exam_say(exam, WH_FINE, "plug-in", "DPDK's %s drives it", library);
	else if (*expected != '\0' && installed(exam, library).count == 0)
		ask_for(exam, library);
	else
		return false;
	return true;
}

const char *wh_exam_card_plugin(struct wh_exam *exam)
{
	unsigned vendor =
		wh_exam_number(wh_exam_read(exam, WH_PCI_DEVICES "/%s/vendor", exam->card));
	unsigned device =
		wh_exam_number(wh_exam_read(exam, WH_PCI_DEVICES "/%s/device", exam->card));
	const char *found =
		find_plugin(exam, wh_exam_format(exam, "[%u, %u, ", vendor, device), NULL);
	const char *expected = "";

	for (size_t at = 0; at < WH_COUNT_OF(families) && *expected == '\0'; at++) {
		const struct family *family = &families[at];

		if (vendor == family->vendor && device >= family->first && device <= family->last)
			expected = family->plugin;
	}
	if (!judge(exam, found, expected)) {
		struct wh_paths interfaces = wh_exam_interfaces(exam, exam->card);

		wh_exam_say(exam, grade_of_absence(exam), "plug-in",
			    "no installed DPDK driver knows the card's id, %04x:%04x. AF_XDP works "
			    "with any card that is on its kernel driver",
			    vendor, device);
		wh_exam_mend(exam, "wirehare doctor --nic net_af_xdp0,iface=%s",
			     interfaces.count > 0 ? interfaces.all[0] : "NAME");
	}
	return found != NULL ? found : expected;
}

void wh_exam_virtual_plugin(struct wh_exam *exam, const char *name)
{
	const char *expected = "";

	for (size_t at = 0; at < WH_COUNT_OF(virtual_plugins); at++) {
		if (wh_bytes_start_with(
			    wh_text(name),
			    wh_text(wh_exam_format(exam, "net_%s", virtual_plugins[at]))))
			expected = virtual_plugins[at];
	}
	if (judge(exam, find_plugin(exam, NULL, name), expected))
		return;
	wh_exam_say(exam, grade_of_absence(exam), "device",
		    "%s is neither a PCI address nor a virtual device that DPDK knows, such as "
		    "net_af_xdp0,iface=NAME. Choose one of this machine's cards",
		    name);
	wh_exam_list_cards(exam);
}
