/* The arguments of streams and of their consumers. */
#include "control/meta/argument_reader.h"
#include "dataplane/amqp/stream_offset.h"

#define DAY_S (24 * 3600)
#define AGE_MS_MAX (100 * WH_TTL_MS_MAX)
#define FILTER_SIZE_MIN 16

bool wh_stream_age_parse(struct wh_bytes text, uint64_t *age_ms)
{
	static const struct {
		char letter;
		uint64_t seconds;
	} units[] = { { 'Y', UINT64_C(365) * DAY_S },
		      { 'M', UINT64_C(30) * DAY_S },
		      { 'D', (uint64_t)DAY_S },
		      { 'h', 3600 },
		      { 'm', 60 },
		      { 's', 1 } };
	uint64_t count;

	if (text.size < 2 || wh_bytes_decimal(text, &count) != text.size - 1 || count == 0)
		return false;
	for (size_t at = 0; at < WH_COUNT_OF(units); at++) {
		uint64_t unit_ms = 1000 * units[at].seconds;

		if (units[at].letter == (char)text.data[text.size - 1]) {
			*age_ms = WH_MIN(count, AGE_MS_MAX / unit_ms) * unit_ms;
			return true;
		}
	}
	return false;
}

bool wh_stream_start_parse(struct wh_bytes text, uint64_t unix_us, struct wh_stream_start *start)
{
	static const struct wh_stream_start named[] = { { WH_START_OFFSET, 0 },
							{ WH_START_LAST },
							{ WH_START_NEXT } };
	int at = wh_word_index(text, WH_WORDS("first", "last", "next"));
	uint64_t age_ms;

	if (at >= 0)
		*start = named[at];
	else if (wh_stream_age_parse(text, &age_ms))
		*start = (struct wh_stream_start){
			WH_START_TIME, unix_us - WH_MIN(unix_us, age_ms * WH_MILLISECOND_US)
		};
	else
		return false;
	return true;
}

static void refuse(struct wh_arg_reader *reader, const char *const *keys)
{
	for (; *keys != NULL; keys++) {
		if (wh_has_arg(reader->method, *keys))
			wh_arg_fail(reader,
				    "invalid arg '%s' for " WH_QUEUE_FORMAT
				    " of queue type rabbit_stream_queue",
				    *keys, WH_NAME_ARGS(reader->name, reader->method));
	}
}

/* Filters are exact and a cluster replicates everything, so the last two have no effect. */
void wh_read_stream_args(struct wh_arg_reader *reader, struct wh_queue_args *args)
{
	struct wh_value age;
	uint64_t ignored;

	refuse(reader,
	       WH_WORDS("x-expires", "x-message-ttl", "x-dead-letter-exchange",
			"x-dead-letter-routing-key", "x-dead-letter-strategy", "x-max-length",
			"x-max-priority", "x-overflow", "x-queue-mode", "x-queue-version",
			"x-single-active-consumer", "x-quorum-initial-group-size",
			"x-delivery-limit", "x-delayed-retry-type", "x-delayed-retry-min",
			"x-delayed-retry-max", "x-message-group-header"));
	if (wh_arg_of_kind(reader, "x-max-age", WH_VALUE_STRING, &age) &&
	    !wh_stream_age_parse(age.bytes, &args->age_max_ms))
		wh_arg_invalid(reader, "x-max-age", "invalid_max_age");
	wh_arg_count(reader, "x-stream-max-segment-size-bytes", 0, WH_SEGMENT_BYTES_LIMIT,
		     &args->segment_bytes);
	wh_arg_count(reader, "x-stream-filter-size-bytes", FILTER_SIZE_MIN, UINT8_MAX, &ignored);
	wh_arg_count(reader, "x-initial-cluster-size", 1, INT64_MAX, &ignored);
}

static void read_start(struct wh_arg_reader *reader, uint64_t unix_us,
		       struct wh_stream_start *start)
{
	struct wh_value value = wh_table_find(reader->method->arguments, WH_STREAM_OFFSET);

	if (value.kind == WH_VALUE_TIMESTAMP)
		*start = (struct wh_stream_start){ WH_START_TIME,
						   WH_MIN((uint64_t)wh_value_integer(value),
							  UINT64_MAX / WH_SECOND_US) *
							   WH_SECOND_US };
	else if (wh_value_is_integer(value) && wh_value_integer(value) >= 0)
		*start = (struct wh_stream_start){ WH_START_OFFSET,
						   (uint64_t)wh_value_integer(value) };
	else if (value.kind != WH_VALUE_INVALID &&
		 (value.kind != WH_VALUE_STRING ||
		  !wh_stream_start_parse(value.bytes, unix_us, start)))
		wh_arg_invalid(reader, WH_STREAM_OFFSET,
			       "\"expected first, last, next, an offset, a timestamp, "
			       "or " WH_STREAM_AGE_FORMS "\"");
}

static bool are_all_strings(struct wh_bytes values)
{
	for (struct wh_reader reader = wh_reader_of(values); reader.left.size > 0;) {
		if (wh_read_value(&reader).kind != WH_VALUE_STRING)
			return false;
	}
	return values.size > 0;
}

static void read_filter(struct wh_arg_reader *reader, struct wh_meta_consumer_args *arguments)
{
	struct wh_value value = wh_table_find(reader->method->arguments, "x-stream-filter");
	uint8_t scratch[WH_VALUE_KEY_BYTES];

	arguments->stream.matches_unfiltered = wh_arg_flag(reader, "x-stream-match-unfiltered");
	arguments->stream.has_filter = value.kind != WH_VALUE_INVALID;
	if (value.kind == WH_VALUE_STRING)
		arguments->filter = wh_value_key(value, scratch);
	else if (value.kind == WH_VALUE_ARRAY && are_all_strings(value.bytes))
		arguments->filter = value.bytes;
	else if (arguments->stream.has_filter)
		wh_arg_invalid(reader, "x-stream-filter",
			       "\"expected a string, or an array of them\"");
}

bool wh_meta_stream_consumer_args_parse(const struct wh_method *consume, struct wh_bytes queue,
					uint64_t unix_us, struct wh_meta_consumer_args *arguments,
					struct wh_error *error)
{
	struct wh_arg_reader reader = { consume, queue, "queue", error };
	struct wh_value name;

	refuse(&reader, WH_WORDS("x-priority"));
	read_start(&reader, unix_us, &arguments->stream.start);
	read_filter(&reader, arguments);
	if (wh_arg_of_kind(&reader, "x-stream-consumer-name", WH_VALUE_STRING, &name)) {
		arguments->name = name.bytes;
		if (name.bytes.size == 0 || name.bytes.size > WH_SHORTSTR_MAX)
			wh_arg_invalid(&reader, "x-stream-consumer-name",
				       "\"a name has 1 to %d bytes\"", WH_SHORTSTR_MAX);
	}
	return !reader.failed;
}
