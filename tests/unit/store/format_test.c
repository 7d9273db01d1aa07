/* Tests the encoding and the checks of blocks, records and messages. */
#include "tests/unit/store/fixture.h"

TestSuite(format, .init = open_store);

static struct wh_record *sealed(struct wh_record *record)
{
	wh_record_seal(record, record->bytes);
	return record;
}

static bool is_record(const struct wh_record *record, size_t bytes)
{
	struct wh_bytes records = wh_bytes_of(record, bytes);

	return wh_record_next(&records) != NULL && wh_record_is_sound(record, 0);
}

static size_t count_messages(const struct wh_record *record)
{
	struct wh_message_cursor cursor = wh_message_cursor_of((const void *)record);
	struct wh_wal_message message;
	size_t count = 0;

	for (; wh_message_cursor_next(&cursor, &message); count++)
		CHECK(message.body.data + message.body.size <=
		      (const uint8_t *)record + record->bytes);
	return count;
}

Test(format, a_record_of_messages_has_the_documented_bytes)
{
	static const char expected[] = "\x58\0\0\0\1\0\0\0\3\0\0\0\7\2\0\0\0\0\0\0" /* head */
				       "\4\0\0\0\0\0\0\0\1\0\0\0\1\0\0\0" /* first, span, count */
				       "\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0" /* totals */
				       "\1\0\0\0\2\0\0\0\3\0\0\0\3"       /* message head */
				       "\4\0\0\0\0\0\0\0\0\1k\0\0\4\0\0\0\0\0";
	const struct wh_record *record = sealed(messages(wh_subqueue_id(2, 7), wh_bit(4), 0));

	cr_assert_eq(record->bytes, sizeof(record->crc) + sizeof(expected) - 1);
	cr_assert_arr_eq((const uint8_t *)record + sizeof(record->crc), expected,
			 sizeof(expected) - 1);
}

Test(format, messages_are_read_as_they_were_written)
{
	uint64_t seqs = wh_bit(3) | wh_bit(4) | wh_bit(9) | wh_bit(60);
	const struct wh_messages_record *record =
		(void *)sealed(messages(SUBQUEUE(1), seqs, wh_bit(9)));
	struct wh_message_cursor cursor = wh_message_cursor_of(record);
	struct wh_wal_message message;

	cr_assert(record->first == 3 && record->span == 58 && record->count == 4);
	cr_assert(record->persistent.count == 3 && record->persistent.body_bytes == 3);
	WH_FOR_EACH_BIT(seq, seqs) {
		cr_assert(wh_message_cursor_next(&cursor, &message));
		cr_assert(message.seq == seq && message.persistent == (seq != 9));
		cr_assert_eq(message.deadline_unix_us, seq % 4 == 0 ? seq : UINT64_MAX);
		cr_assert(message.body.size == 1 && message.body.data[0] == seq);
		cr_assert(wh_bytes_equal(message.route, wh_bytes_of("\0\1k", 3)));
	}
	cr_assert(!wh_message_cursor_next(&cursor, &message) && cursor.count_left == 0);
}

Test(format, no_bit_of_a_record_changes_unnoticed)
{
	struct wh_record *record = sealed(messages(SUBQUEUE(1), SEQS(1, 5), 0));
	size_t bytes = record->bytes;

	for (size_t bit = 0; bit < 8 * bytes; bit++) {
		CHECK(is_record(record, bytes));
		((uint8_t *)record)[bit / 8] ^= wh_bit(bit % 8);
		CHECK(!is_record(record, bytes));
		((uint8_t *)record)[bit / 8] ^= wh_bit(bit % 8);
	}
}

Test(format, no_bit_of_a_blocks_head_changes_unnoticed)
{
	uint8_t *head = byte_at((struct wh_wal_position){ 0 });

	for (size_t bit = 0; bit < 8 * sizeof(struct wh_block_head); bit++) {
		CHECK(wh_block_head_is_sound((void *)head));
		head[bit / 8] ^= wh_bit(bit % 8);
		CHECK(!wh_block_head_is_sound((void *)head));
		head[bit / 8] ^= wh_bit(bit % 8);
	}
}

Test(format, a_record_of_no_known_type_or_too_short_for_its_own_is_not_sound)
{
	static const unsigned types[] = { 0,
					  WH_RECORD_TYPE_MAX + 1,
					  WH_RECORD_MESSAGES,
					  WH_RECORD_COMPACTED,
					  WH_RECORD_ACK,
					  WH_RECORD_DEFINE,
					  WH_RECORD_SEGMENT,
					  WH_RECORD_SUBQUEUE,
					  WH_RECORD_EXTENT };

	for (size_t at = 0; at < WH_COUNT_OF(types); at++)
		cr_assert(!wh_record_is_sound(sealed(plain(types[at], 1)), 0), "type %u",
			  types[at]);
}

Test(format, a_malformed_message_ends_the_record)
{
	size_t second = sizeof(struct wh_messages_record) + sizeof(struct wh_message_head) + 6;
	static const struct wh_message_head heads[] = {
		{ 1, 2, 3, .index = 0 },          /* the sequence numbers do not rise */
		{ 1, 2, 3, .index = 3 },          /* beyond the span */
		{ UINT32_MAX, 2, 3, .index = 1 }, /* beyond the record */
		{ 2, 1, 3, .index = 1 },          /* no property flags */
		{ 2, 2, 2, .index = 1 },          /* half a route */
	};

	for (size_t at = 0; at < WH_COUNT_OF(heads); at++) {
		struct wh_record *record = sealed(messages(SUBQUEUE(1), SEQS(1, 3), 0));

		cr_assert_eq(count_messages(record), 3);
		memcpy((uint8_t *)record + second, &heads[at], sizeof(heads[at]));
		cr_assert_eq(count_messages(record), 1, "case %zu", at);
	}
}

Test(format, the_cursor_stays_within_any_record)
{
	for (int round = 0; round < 5000; round++) {
		struct wh_record *record = sealed(messages(SUBQUEUE(1), SEQS(1, 6), 0));

		((uint8_t *)(record + 1))[draw(record->bytes - sizeof(*record))] =
			(uint8_t)draw(256);
		count_messages(record);
	}
}
