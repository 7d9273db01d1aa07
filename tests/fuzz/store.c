/* Fuzzes recovery. An input is a byte of broker options, and then the image of a directory. The
 * broker must either refuse the directory and change nothing, or serve it, take a new message,
 * stop, restart on the result, and free all memory. A salvaged copy must be undamaged. */
#include <stdio.h>

#include "control/fsck/fsck.h"
#include "tests/fuzz/broker.h"
#include "tests/fuzz/client.h"
#include "tests/fuzz/image.h"
#include "tests/fuzz/script.h"

/* Option bits, in addition to those of tests/fuzz/broker.h. */
enum {
	SALVAGES = 1 << 4,
	DRAINS_FIRST = 1 << 5, /* and not only after the second start */
	RUNS_LONGER = 1 << 6,  /* long enough for the WAL to be compacted */
};

static struct arena arena;

static enum wh_recovery_outcome recover(void)
{
	struct wh_index index;
	struct wh_recovery recovery = { &broker.disk.disk, &index };

	wh_index_init(&index, fresh_heap(&arena));

	enum wh_recovery_outcome outcome = wh_recover(&recovery);

	wh_recovery_free(&recovery);
	wh_index_free(&index);
	REQUIRE(arena.heap.used_bytes == 0, "recovery leaves %zu bytes", arena.heap.used_bytes);
	return outcome;
}

/* Checks as check_store does. Returns the number of damaged places, or SIZE_MAX if unreadable. */
static size_t check(struct memory_disk *disk, struct memory_disk *salvaged)
{
	struct wh_fsck fsck;
	enum wh_recovery_outcome outcome = wh_fsck_scan(&fsck, &disk->disk, fresh_heap(&arena));

	if (outcome == WH_NO_STORE || outcome == WH_NEWER_FORMAT)
		return SIZE_MAX;
	if (salvaged != NULL)
		REQUIRE(wh_fsck_salvage(&fsck, &salvaged->disk, 1) == 0, "a salvage fails");
	else
		wh_fsck_verify(&fsck, NULL);
	return fsck.damages.count;
}

static void check_salvage(void)
{
	static struct memory_disk salvaged;

	disk_erase(&salvaged);
	if (check(&broker.disk, &salvaged) != SIZE_MAX)
		REQUIRE(check(&salvaged, NULL) == 0, "what a salvage wrote is damaged");
}

static void publish_one(void)
{
	struct wh_bytes persistent = BYTES(0x10, 0, 2); /* the flag of delivery-mode, and 2 */

	client_connect(&clients[1], WH_FRAME_MAX_HIGHEST, 0);
	client_publish(&clients[1], 1, (struct wh_method){ .routing_key = wh_text("a") },
		       persistent, 1);
	broker_run_until_idle();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wh_bytes input = wh_bytes_of(data, size);
	struct wh_reader first;

	if (!next_step(&input, &first))
		return 0;

	uint8_t options = take(&first) | WITH_STORE;

	broker.now_us = WH_SECOND_US;
	bodies_are_known = false;
	image_to_disk(input, &broker.disk);
	if (options & SALVAGES)
		check_salvage();

	enum wh_recovery_outcome outcome = recover();

	if (!broker_start(options)) {
		REQUIRE(broker.disk.changes == 0, "a store that was refused has been changed");
		return 0;
	}
	REQUIRE(outcome == WH_RECOVERED || outcome == WH_NO_STORE, "a damaged store is accepted");
	publish_one();
	for (unsigned seconds = 0; options & RUNS_LONGER && seconds < 3; seconds++)
		broker_advance(WH_SECOND_US);
	if (options & DRAINS_FIRST)
		broker_drain();
	broker_stop();
	REQUIRE(broker_start(options ^ TWO_CORES), "the broker refuses what it made of the store");
	broker_drain();
	broker_empty();
	return 0;
}

static void add_image(const char *name, bool with_totals)
{
	static uint8_t variety;
	struct wh_bytes script = wh_written(&seed);
	struct wh_reader first;

	next_step(&script, &first);
	broker.now_us = WH_SECOND_US;
	disk_erase(&broker.disk);
	broker_start(take(&first) | WITH_STORE);
	play_script(script);
	if (++variety % 2 == 0)
		broker_stop();
	seed.at = seed.start;
	STEP((uint8_t)(variety << 4 | (variety & (TWO_CORES | PAGES_AT_ONCE))));
	image_from_disk(&broker.disk, with_totals);
	end_seed(name);
}

static void add_valid_image(const char *name)
{
	add_image(name, true);
}

/* An image whose totals are zeroed, so its subqueues hold messages that they do not count. */
static void add_image_without_totals(const char *name)
{
	char full_name[64];

	snprintf(full_name, sizeof(full_name), "no-totals-%s", name);
	add_image(full_name, false);
}

void make_seeds(void)
{
	write_scripts(add_valid_image);
	write_scripts(add_image_without_totals);
}
