/* Tests which writes to the WAL get zeroes, and how many. */
#include "control/store/zero_fill.h"
#include "tests/unit/lib/fixture.h"

#define PAGE WH_DISK_ALIGNMENT
#define FILE_BYTES (16 * WH_MIB)

static struct wh_zero_fill fill;
static uint64_t end, written_end, zero_bytes, extensions;

static void begin(uint64_t written_bytes)
{
	wh_zero_fill_begin(&fill, written_bytes, FILE_BYTES);
	written_end = written_bytes;
}

static void append(size_t bytes)
{
	struct wh_disk_piece pieces[WH_DISK_PIECES_MAX] = { { NULL, bytes } };
	struct wh_disk_request write = { .offset = end, .pieces = pieces, .piece_count = 1 };

	wh_zero_fill(&fill, &write, pieces);
	CHECK(write.piece_count == 1 || (write.piece_count == 2 && wh_is_zero_fill(&pieces[1])));
	end += bytes;
	zero_bytes += pieces[1].bytes;
	extensions += end + pieces[1].bytes > written_end;
	written_end = WH_MAX(written_end, end + pieces[1].bytes);
	CHECK(written_end <= FILE_BYTES);
}

Test(zero_fill, under_one_small_write_in_a_hundred_reaches_unwritten_blocks)
{
	for (begin(0); end < FILE_BYTES;)
		append(PAGE);
	cr_assert_lt(extensions, FILE_BYTES / PAGE / 100);
	cr_assert_lt(zero_bytes, FILE_BYTES);
}

Test(zero_fill, a_few_small_writes_among_large_ones_waste_little)
{
	for (begin(0); end + 2 * WH_MIB < FILE_BYTES;) {
		append(WH_MIB);
		for (int left = 3; left > 0; left--)
			append(PAGE);
	}
	cr_assert_lt(zero_bytes, end / 50);
}

Test(zero_fill, a_reused_file_gets_zeroes_only_where_it_was_never_written)
{
	for (begin(FILE_BYTES - WH_MIB); end < FILE_BYTES;)
		append(PAGE);
	cr_assert(zero_bytes == WH_MIB - PAGE && extensions == 1);
}
