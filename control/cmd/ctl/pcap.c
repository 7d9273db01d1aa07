/* The layout is pcap-savefile(5)'s, in the host's byte order, which the magic number reveals. */
#include "control/cmd/ctl/pcap.h"

#include "control/cmd/common/capture_protocol.h"
#include "control/cmd/ctl/private_file.h"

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

FILE *wh_pcap_create(const char *path)
{
	static char buffer[WH_CAPTURE_FRAME_BYTES_MAX];
	FILE *file = wh_private_file_create(path);

	if (file == NULL)
		return NULL;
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
