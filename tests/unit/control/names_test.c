/* Generated names serve as reply addresses, so one must reveal nothing about another. */
#include <criterion/criterion.h>

#include "control/base/base.h"

static struct wh_name name_at(uint64_t secret, uint64_t seed, uint64_t index)
{
	static struct wh_control_base base;
	uint8_t buffer[WH_GENERATED_NAME_BYTES];

	base.settings = (struct wh_control_settings){ .secret = secret, .seed = seed };
	base.names_generated = index;
	return wh_name_of(wh_control_generate_name(&base, "amq.gen-", buffer));
}

/* The expected text is the low six bits of each byte of SHA-256 over the three numbers. */
Test(names, come_from_a_cryptographic_hash_of_both_secrets_and_a_count)
{
	struct wh_name name = name_at(1, 2, 3);

	cr_assert(wh_bytes_equal(wh_name_bytes(&name), wh_text("amq.gen-iiD6nhdoFZUrKTZi0OF6s1")));
}
