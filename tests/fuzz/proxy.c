/* The input is the start of a connection behind a proxy. Once a part of it has settled the outcome,
 * no further byte may change that, so it cannot matter how TCP cuts the input. */
#include <stdlib.h>

#include "dataplane/io/proxy_header.h"
#include "tests/fuzz/fuzz.h"

static enum wh_proxy_outcome parse(struct wh_bytes input, struct wh_proxy_header *header)
{
	uint8_t *copy = exact_copy(input);
	enum wh_proxy_outcome outcome = wh_proxy_parse(wh_bytes_of(copy, input.size), header);

	free(copy);
	return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wh_proxy_header whole, part;
	enum wh_proxy_outcome last = parse(wh_bytes_of(data, size), &whole);

	for (size_t length = 1; length <= WH_MIN(size, WH_PROXY_PARSED_BYTES_MAX); length++) {
		enum wh_proxy_outcome outcome = parse(wh_bytes_of(data, length), &part);

		if (outcome == WH_PROXY_INCOMPLETE) {
			REQUIRE(length < WH_PROXY_PARSED_BYTES_MAX, "the outcome is still open");
			REQUIRE(last != WH_PROXY_VALID || whole.bytes > length,
				"a whole header was missed");
			continue;
		}
		REQUIRE(outcome == last, "the outcome changes after %zu bytes", length);
		REQUIRE(outcome != WH_PROXY_VALID ||
				(part.bytes == whole.bytes &&
				 part.source.port == whole.source.port &&
				 memcmp(part.source.address, whole.source.address,
					sizeof(part.source.address)) == 0),
			"the header changes after %zu bytes", length);
	}
	return 0;
}

void make_seeds(void)
{
	static const uint8_t signature[] = "\r\n\r\n\0\r\nQUIT\n";

	wh_write_bytes(&seed, wh_text("PROXY TCP4 192.0.2.1 192.0.2.2 40000 5672\r\nAMQP"));
	end_seed("ipv4_text");
	wh_write_bytes(&seed, wh_text("PROXY TCP6 2001:db8::1 ::ffff:192.0.2.2 1 2\r\nAMQP"));
	end_seed("ipv6_text");
	wh_write_bytes(&seed, wh_bytes_of(signature, sizeof(signature) - 1));
	wh_write_bytes(&seed, BYTES(0x21, 0x21, 0, 40));
	wh_write_bytes(&seed, pattern(0, 44));
	end_seed("binary");
}
