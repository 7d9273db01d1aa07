#include "dataplane/lib/bytes.h"

#include "tests/unit/lib/fixture.h"

Test(bytes, copy_moves_exactly_the_bytes_given_at_every_size_and_alignment)
{
	uint8_t from[128], to[128], expected[128];

	for (size_t at = 0; at < sizeof(from); at++)
		from[at] = (uint8_t)(at + 1);
	for (size_t size = 0; size <= 100; size++) {
		for (size_t offset = 0; offset < 16; offset++) {
			struct wh_bytes source = wh_bytes_of(from + 15 - offset, size);

			memset(to, 0, sizeof(to));
			memset(expected, 0, sizeof(expected));
			memcpy(expected + offset, source.data, size);
			CHECK(wh_copy(to + offset, source) == to + offset + size);
			CHECK(memcmp(to, expected, sizeof(to)) == 0);
		}
	}
}

Test(bytes, integers_are_big_endian_at_odd_addresses)
{
	const uint8_t expected[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14 };
	uint8_t wire[sizeof(expected)] = { 0 };
	uint8_t *at = wh_put_be16(wire + 1, 0x0102);

	at = wh_put_be32(at, 0x03040506);
	at = wh_put_be64(at, 0x0708090a0b0c0d0e);

	cr_assert_eq(at, wire + sizeof(wire));
	cr_assert_arr_eq(wire, expected, sizeof(expected));
	cr_assert_eq(wh_get_be16(wire + 1), 0x0102);
	cr_assert_eq(wh_get_be32(wire + 3), 0x03040506);
	cr_assert_eq(wh_get_be64(wire + 7), 0x0708090a0b0c0d0e);
}

Test(bytes, comparisons_respect_length)
{
	cr_assert(wh_bytes_equal(wh_bytes_of(NULL, 0), wh_text("")));
	cr_assert_not(wh_bytes_equal(wh_text("amq"), wh_text("amq.")));
	cr_assert(wh_bytes_start_with(wh_text("amq.gen"), wh_text("amq.")));
	cr_assert_not(wh_bytes_start_with(wh_text("amq"), wh_text("amq.")));
}
