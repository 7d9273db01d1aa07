#include "control/mgmt/queue_tools/browse.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/mgmt/wording.h"
#include "dataplane/lib/utf8.h"

#define PEEKED_DEFAULT 10
#define HELD_DEFAULT 1000
#define RETRY_US 2000
#define RETRIES_MAX 500 /* in all, so that a peek ends after a second or so */
#define UTF8_BYTES_MAX 4

struct wh_result wh_browse_loaded(struct wh_desk *desk, json_t *command, uint64_t enough)
{
	for (unsigned retries = 0;; retries++) {
		struct wh_result result = wh_desk_call(desk, json_incref(command));

		if (!wh_result_is_good(&result) || retries == RETRIES_MAX ||
		    result.row_count >= WH_MIN(enough, result.messages))
			return result;
		wh_result_free(&result);
		usleep(RETRY_US);
	}
}

static json_t *base64_of(struct wh_bytes bytes)
{
	unsigned char *text = malloc(bytes.size / 3 * 4 + sizeof("===="));

	if (text == NULL)
		return NULL;
	EVP_EncodeBlock(text, bytes.data, (int)bytes.size);

	json_t *string = json_string((const char *)text);

	free(text);
	return string;
}

/* A body that is not text is shown in base64. Text may have been cut within a character. */
static void set_payload(json_t *row, struct wh_bytes shown)
{
	size_t text_bytes = wh_utf8_prefix(shown);
	bool is_cut = (json_int_t)shown.size < wh_row_number(row, "payload_bytes");
	bool is_text = text_bytes == shown.size || (is_cut && shown.data[text_bytes] >= 0xc2 &&
						    shown.size - text_bytes < UTF8_BYTES_MAX);

	json_object_set_new(row, "payload",
			    is_text ? wh_json_text(wh_bytes_of(shown.data, text_bytes))
				    : base64_of(shown));
	json_object_set_new(row, "payload_encoding", json_string(is_text ? "string" : "base64"));
}

/* The payload is the last column. */
static void add_messages(json_t *listing, struct wh_result *result, json_t *queue)
{
	struct wh_reader reader = wh_result_rows(result);
	struct wh_value values[WH_COLUMNS_MAX];
	json_t *rows = wh_result_json(result);

	for (size_t at = 0; rows != NULL && wh_result_next(result, &reader, values); at++) {
		set_payload(json_array_get(rows, at), values[result->column_count - 1].bytes);
		json_object_set(json_array_get(rows, at), "queue", queue);
	}
	json_array_extend(json_object_get(listing, "rows"), rows);
	json_decref(rows);
}

static json_t *command_of(const char *name, struct wh_queue_address queue, json_int_t count,
			  const json_t *request)
{
	return json_pack("{ss sO sO sI sO*}", "command", name, "vhost", queue.vhost, "name",
			 queue.name, "count", count, "bytes", json_object_get(request, "bytes"));
}

static json_int_t count_of(const json_t *request, json_int_t usual)
{
	return json_object_get(request, "count") != NULL ? wh_row_number(request, "count") : usual;
}

static json_int_t rows_in(const json_t *listing)
{
	return (json_int_t)json_array_size(json_object_get(listing, "rows"));
}

static void note_rest(json_t *listing, uint64_t total, const char *remedy)
{
	json_object_set_new(
		listing, "warnings",
		json_pack("[o]", wh_json_format("this shows %lld of %" PRIu64 " messages; %s",
						rows_in(listing), total, remedy)));
}

json_t *wh_browse_waiting(struct wh_queue_address queue, const json_t *request,
			  struct wh_result *result)
{
	json_int_t count = count_of(request, PEEKED_DEFAULT);
	json_t *command = command_of("peek", queue, count, request);

	*result = wh_browse_loaded(queue.desk, command, (uint64_t)count);
	json_decref(command);
	if (!wh_result_is_good(result))
		return NULL;

	json_t *listing =
		json_pack("{s[sssssssssss] s[]}", "columns", "age_ms", "due_in_ms", "redelivered",
			  "delivery_count", "exchange", "routing_key", "message_id", "headers",
			  "payload_bytes", "payload_encoding", "payload", "rows");

	add_messages(listing, result, queue.name);
	if (result->row_count < result->messages)
		note_rest(listing, result->messages,
			  rows_in(listing) < count ? "the next is on disk, and was not loaded"
						   : "--count sets how many");
	wh_result_free(result);
	if (wh_result_is_good(result))
		return listing;
	json_decref(listing);
	return NULL;
}

static bool holds_any(const struct wh_value *row, const void *context)
{
	(void)context;
	return wh_value_integer(row[1]) > 0;
}

/* The queues that have unacknowledged messages, with their numbers. */
static json_t *holding_queues(struct wh_queue_address queue, struct wh_result *result)
{
	if (queue.name != NULL) {
		json_t *row = wh_lookup_queue(queue, result);

		return row != NULL ? json_pack("[o]", row) : NULL;
	}
	*result = wh_desk_call(queue.desk, json_pack("{ss sO s[ss]}", "command", "list_queues",
						     "vhost", queue.vhost, "columns", "name",
						     "messages_unacknowledged"));
	wh_result_filter(result, holds_any, NULL);

	json_t *rows = wh_lookup_sorted(wh_result_json(result));

	wh_result_free(result);
	return rows;
}

/* Returns how many it has left out. A queue that has gone meanwhile holds nothing. */
static uint64_t add_held(json_t *listing, struct wh_queue_address queue, json_t *command,
			 struct wh_result *result)
{
	json_int_t count = wh_row_number(command, "count");

	json_object_set_new(command, "columns",
			    json_pack("[sssssssssssss]", "consumer_tag", "channel_name",
				      "connection_name", "user", "held_ms", "redelivered",
				      "delivery_count", "exchange", "routing_key", "message_id",
				      "correlation_id", "payload_bytes", "payload"));
	*result = wh_desk_call(queue.desk, command);
	if (result->outcome == WH_MISSING)
		result->outcome = WH_DONE;
	add_messages(listing, result, queue.name);

	uint64_t shown = result->row_count;

	wh_result_free(result);
	return (json_int_t)shown == count ? result->messages - WH_MIN(result->messages, shown) : 0;
}

json_t *wh_browse_held(struct wh_queue_address queue, const json_t *request,
		       struct wh_result *result)
{
	json_t *queues = holding_queues(queue, result);
	json_t *listing = json_pack("{s[sssssssss] s[]}", "columns", "queue", "consumer_tag",
				    "channel_name", "user", "held_ms", "delivery_count",
				    "message_id", "payload_encoding", "payload", "rows");
	uint64_t left_out = 0;

	for (size_t at = 0; at < json_array_size(queues) && wh_result_is_good(result); at++) {
		const json_t *row = json_array_get(queues, at);
		json_int_t held = wh_row_number(row, "messages_unacknowledged");
		json_int_t room = count_of(request, HELD_DEFAULT) - rows_in(listing);

		queue.name = json_object_get(row, "name");
		if (held == 0 || room == 0)
			left_out += (uint64_t)held;
		else
			left_out +=
				add_held(listing, queue,
					 command_of("list_unacked", queue, room, request), result);
	}
	json_decref(queues);
	if (!wh_result_is_good(result)) {
		json_decref(listing);
		return NULL;
	}
	if (left_out > 0)
		note_rest(listing, (uint64_t)rows_in(listing) + left_out, "--count sets how many");
	return listing;
}
