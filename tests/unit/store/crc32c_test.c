/* Tests both implementations of CRC-32C. */
#include "dataplane/wal/crc32c.h"

#include "tests/unit/lib/fixture.h"

static void expect(const void *data, size_t size, uint32_t crc)
{
	CHECK(wh_crc32c(wh_bytes_of(data, size)) == crc);
	CHECK(wh_crc32c_portable(0, wh_bytes_of(data, size)) == crc);

	struct wh_bytes first = wh_bytes_of(data, size / 3),
			rest = wh_bytes_from(wh_bytes_of(data, size), first.size);

	CHECK(wh_crc32c_extend(wh_crc32c(first), rest) == crc);
	CHECK(wh_crc32c_portable(wh_crc32c(first), rest) == crc);
}

/* All vectors but the first two are from RFC 3720 B.4. */
Test(crc32c, gives_the_published_values)
{
	uint8_t zeroes[32] = { 0 }, ones[32], rising[32], falling[32];

	for (uint8_t at = 0; at < 32; at++) {
		ones[at] = 0xff;
		rising[at] = falling[31 - at] = at;
	}
	expect("", 0, 0);
	expect("123456789", 9, 0xe3069283);
	expect(zeroes, 32, 0x8a9136aa);
	expect(ones, 32, 0x62a8ab43);
	expect(rising, 32, 0x46dd794e);
	expect(falling, 32, 0x113fdb5c);
}

Test(crc32c, agrees_with_long_division_at_every_length_and_alignment)
{
	static uint8_t data[14000];

	for (size_t at = 0; at < sizeof(data); at++)
		data[at] = (uint8_t)draw(256);
	for (size_t start = 0; start < 8; start++) {
		uint32_t crc = UINT32_MAX;

		for (size_t size = 0; start + size < sizeof(data); size++) {
			CHECK(wh_crc32c(wh_bytes_of(data + start, size)) == ~crc);
			if (size < 300)
				expect(data + start, size, ~crc);
			crc ^= data[start + size];
			for (int bit = 0; bit < 8; bit++)
				crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
		}
	}
}
