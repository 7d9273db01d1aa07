#include "dataplane/io/proxy_header.h"

#include <arpa/inet.h>

#define V1_SIGNATURE "PROXY "
#define V2_SIGNATURE "\r\n\r\n\0\r\nQUIT\n"
#define V2_SIGNATURE_BYTES (sizeof(V2_SIGNATURE) - 1)
#define V2_FIXED_BYTES 16
#define IPV4_BYTES 4
#define IPV6_BYTES 16
#define PORT_BYTES 2

enum v2_command {
	V2_LOCAL = 0x20,
	V2_PROXY = 0x21,
};

enum v2_protocol {
	V2_UNSPECIFIED = 0x00,
	V2_TCP_IPV4 = 0x11,
	V2_TCP_IPV6 = 0x21,
	V2_UNIX_STREAM = 0x31,
};

/* A proxy that listens on IPv6 names a client of IPv4 as ::ffff:A.B.C.D. */
static void set_source(struct wh_proxy_header *header, struct wh_bytes address, uint16_t port)
{
	static const uint8_t mapped[IPV6_BYTES - IPV4_BYTES] = { [10] = 0xff, 0xff };

	if (wh_bytes_start_with(address, wh_bytes_of(mapped, sizeof(mapped))))
		address = wh_bytes_from(address, sizeof(mapped));
	header->has_source = true;
	header->source =
		(struct wh_endpoint){ .port = port, .is_ipv6 = address.size == IPV6_BYTES };
	memcpy(header->source.address, address.data, address.size);
}

static bool parse_port(const char *word, uint16_t *port)
{
	uint64_t number = 0;
	size_t length = word != NULL ? strlen(word) : 0;
	bool is_valid = length > 0 && length < sizeof("65535") &&
			wh_bytes_decimal(wh_text(word), &number) == length && number <= UINT16_MAX;

	*port = (uint16_t)number;
	return is_valid;
}

static bool parse_address(const char *word, int family, uint8_t address[IPV6_BYTES])
{
	return word != NULL && inet_pton(family, word, address) == 1;
}

/* `words` is the line without its signature and its end. */
static bool parse_words(char *words, struct wh_proxy_header *header)
{
	const char *protocol = strsep(&words, " ");
	bool is_ipv6 = strcmp(protocol, "TCP6") == 0;
	int family = is_ipv6 ? AF_INET6 : AF_INET;
	uint8_t source[IPV6_BYTES], destination[IPV6_BYTES];
	uint16_t source_port, destination_port;

	if (!is_ipv6 && strcmp(protocol, "TCP4") != 0)
		return strcmp(protocol, "UNKNOWN") == 0;
	if (!parse_address(strsep(&words, " "), family, source) ||
	    !parse_address(strsep(&words, " "), family, destination) ||
	    !parse_port(strsep(&words, " "), &source_port) ||
	    !parse_port(strsep(&words, " "), &destination_port) || words != NULL)
		return false;
	set_source(header, wh_bytes_of(source, is_ipv6 ? IPV6_BYTES : IPV4_BYTES), source_port);
	return true;
}

static enum wh_proxy_outcome parse_v1(struct wh_bytes input, struct wh_proxy_header *header)
{
	const uint8_t *end =
		memchr(input.data, '\n', WH_MIN(input.size, WH_PROXY_PARSED_BYTES_MAX));
	char line[WH_PROXY_PARSED_BYTES_MAX];

	if (end == NULL)
		return input.size < WH_PROXY_PARSED_BYTES_MAX ? WH_PROXY_INCOMPLETE
							      : WH_PROXY_MALFORMED;
	header->bytes = (size_t)(end - input.data) + 1;
	if (end[-1] != '\r' || memchr(input.data, '\0', header->bytes) != NULL)
		return WH_PROXY_MALFORMED;
	memcpy(line, input.data, header->bytes);
	line[header->bytes - strlen("\r\n")] = '\0';
	return parse_words(line + strlen(V1_SIGNATURE), header) ? WH_PROXY_VALID
								: WH_PROXY_MALFORMED;
}

static enum wh_proxy_outcome parse_v2(struct wh_bytes input, struct wh_proxy_header *header)
{
	if (input.size < V2_FIXED_BYTES)
		return WH_PROXY_INCOMPLETE;

	const uint8_t *fields = input.data + V2_SIGNATURE_BYTES,
		      *source = input.data + V2_FIXED_BYTES;
	uint8_t command = fields[0], protocol = fields[1];
	size_t address_bytes = protocol == V2_TCP_IPV6 ? IPV6_BYTES : IPV4_BYTES;
	size_t needed_bytes = V2_FIXED_BYTES + 2 * (address_bytes + PORT_BYTES);

	header->bytes = V2_FIXED_BYTES + wh_get_be16(fields + 2);
	if (command != V2_PROXY)
		return command == V2_LOCAL ? WH_PROXY_VALID : WH_PROXY_MALFORMED;
	if (protocol == V2_UNSPECIFIED || protocol == V2_UNIX_STREAM)
		return WH_PROXY_VALID;
	if ((protocol != V2_TCP_IPV4 && protocol != V2_TCP_IPV6) || header->bytes < needed_bytes)
		return WH_PROXY_MALFORMED;
	if (input.size < needed_bytes)
		return WH_PROXY_INCOMPLETE;
	set_source(header, wh_bytes_of(source, address_bytes),
		   wh_get_be16(source + 2 * address_bytes));
	return WH_PROXY_VALID;
}

enum wh_proxy_outcome wh_proxy_parse(struct wh_bytes input, struct wh_proxy_header *header)
{
	struct wh_bytes v1 = wh_text(V1_SIGNATURE),
			v2 = wh_bytes_of(V2_SIGNATURE, V2_SIGNATURE_BYTES);

	*header = (struct wh_proxy_header){ 0 };
	if (wh_bytes_start_with(input, v1))
		return parse_v1(input, header);
	if (wh_bytes_start_with(input, v2))
		return parse_v2(input, header);
	return wh_bytes_start_with(v1, input) || wh_bytes_start_with(v2, input)
		       ? WH_PROXY_INCOMPLETE
		       : WH_PROXY_ABSENT;
}
