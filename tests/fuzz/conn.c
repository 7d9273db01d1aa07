/* Fuzzes AMQP connections. An input is a byte of broker options, and then a script. Whatever the
 * clients do, the broker must speak valid AMQP, become idle, reopen any store that it wrote, and
 * free all memory. */
#include "tests/fuzz/broker.h"
#include "tests/fuzz/client.h"
#include "tests/fuzz/script.h"

/* More bits of the options: how the first broker ends, if there is a store. */
enum {
	THEN_STOPS = 1 << 4,
	THEN_CRASHES = 1 << 5,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wh_bytes input = wh_bytes_of(data, size);
	struct wh_reader first;

	if (!next_step(&input, &first))
		return 0;

	uint8_t options = take(&first);

	broker.now_us = WH_SECOND_US;
	bodies_are_known = true;
	disk_erase(&broker.disk);
	REQUIRE(broker_start(options), "an empty directory is refused");
	play_script(input);
	if (options & THEN_STOPS)
		broker_stop();
	REQUIRE(!broker.reported_damage, "the broker has damaged its store");
	if (options & (THEN_STOPS | THEN_CRASHES)) {
		REQUIRE(broker_start(options ^ TWO_CORES), "the broker refuses its own store");
		broker_drain();
	}
	broker_empty();
	REQUIRE(!broker.reported_damage, "the broker has damaged its store");
	return 0;
}

void make_seeds(void)
{
	write_scripts(end_seed);
}
