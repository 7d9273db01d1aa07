/* Every checksum implementation that this CPU can run, against a reference. */
#include "dataplane/net/checksum.h"

#include "dataplane/lib/random.h"
#include "tests/unit/net/script.h"

static uint8_t data[UINT16_MAX];

static void check(size_t offset, size_t size)
{
	struct wh_bytes bytes = wh_bytes_of(data + offset, size);
	uint16_t expected = reference_sum(bytes.data, size, 0);
	struct wh_checksum_impl impls[WH_CHECKSUM_IMPLS_MAX];
	static uint8_t copy[sizeof(data) + 2];

	for (size_t at = wh_checksum_impls(impls); at-- > 0;) {
		memset(copy, 0, size + 2);
		if (impls[at].sum(bytes) != expected ||
		    impls[at].copy_and_sum(copy + 1, bytes) != expected ||
		    memcmp(copy + 1, bytes.data, size) != 0 || copy[0] != 0 || copy[size + 1] != 0)
			cr_assert_fail("implementation %zu is wrong for %zu bytes at offset %zu",
				       at, size, offset);
	}
}

Test(checksum, agrees_with_the_definition_at_every_length_and_alignment)
{
	struct wh_random random = { 1 };

	for (size_t at = 0; at < sizeof(data); at++)
		data[at] = (uint8_t)wh_random_next(&random);
	for (size_t size = 0; size <= 1600; size++)
		check(size % 37, size);
}

Test(checksum, loses_no_carry_in_the_largest_packet)
{
	memset(data, 0xff, sizeof(data));
	check(0, sizeof(data));
}
