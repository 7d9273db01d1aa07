/* Records every publish, and checks each delivery against what the clients have been promised. */
#include "tests/sim/cluster/client.h"

#define MESSAGES_MAX 8192
#define PATTERN_OFFSETS 251

static struct message messages[MESSAGES_MAX];
static unsigned message_count;
static uint64_t last_unflagged[QUEUES_MAX];
static const struct message *by_offset[MESSAGES_MAX]; /* in the stream */
static uint8_t pattern[BODY_BYTES_MOST + PATTERN_OFFSETS], body[BODY_BYTES_MOST];

#define FOR_EACH_MESSAGE(it) \
	for (struct message * (it) = messages; (it) < messages + message_count; (it)++)

void ledger_reset(void)
{
	struct wh_random random = { 0 };

	message_count = 0;
	memset(last_unflagged, 0, sizeof(last_unflagged));
	memset(by_offset, 0, sizeof(by_offset));
	if (wh_word_at(pattern) != 0)
		return;
	for (size_t at = 0; at < sizeof(pattern); at++)
		pattern[at] = (uint8_t)wh_random_next(&random);
}

struct message *ledger_publish(const struct client *client, size_t body_bytes,
			       const struct message *repeated)
{
	EXPECT(message_count < MESSAGES_MAX, "there are too many messages");

	struct message *message = &messages[message_count++];

	*message = (struct message){ message_count,       client->queue,
				     client->conn.number, client->conn.node->process.number,
				     body_bytes,          message };
	if (repeated != NULL && deduplicates(client->queue))
		message->original = repeated->original;
	return message;
}

struct wh_bytes ledger_body(const struct message *message)
{
	memcpy(body, pattern + message->id % PATTERN_OFFSETS, message->body_bytes);
	wh_put_be64(body, message->id);
	return wh_bytes_of(body, message->body_bytes);
}

struct message *ledger_identify(const struct client *client, struct wh_bytes front)
{
	uint64_t id = front.size >= sizeof(id) ? wh_get_be64(front.data) : 0;

	UPHOLD(id >= 1 && id <= message_count && messages[id - 1].queue == client->queue &&
		       messages[id - 1].body_bytes == client->conn.decoder.body_bytes,
	       "queue %u delivers a message that was not published to it", client->queue);
	return &messages[id - 1];
}

static bool overtakes(uint64_t earlier_id, const struct message *message)
{
	return earlier_id >= message->id &&
	       messages[earlier_id - 1].published_on == message->published_on;
}

/* A queue may deliver a message before it is committed. So a copy that only the process which took
 * it has delivered may be lost with that process, id and all. A stream delivers nothing so early.
 */
static void check_queued_once(const struct client *client, const struct message *message)
{
	struct message *original = message->original;
	const struct message *earlier = original->queued;
	unsigned process = client->conn.node->process.number;

	if (client_is_misled(client) && !is_stream(message->queue))
		return;
	UPHOLD(earlier == NULL || earlier == message ||
		       (!is_stream(message->queue) &&
			original->queued_in == earlier->published_in &&
			original->queued_in != process),
	       "message %lu is queued twice, as %lu and as %lu", original->id, earlier->id,
	       message->id);
	original->queued = message;
	original->queued_in = process;
}

/* An offset names one message for ever, and a consumer misses none. */
static void check_offset(struct connection *conn, const struct message *message)
{
	uint64_t offset = conn->offset;

	UPHOLD(offset < MESSAGES_MAX && (by_offset[offset] != NULL ? by_offset[offset] == message
								   : !message->is_delivered),
	       "message %lu comes at the offset %lu, which was not its own", message->id, offset);
	UPHOLD(conn->next_offset == 0 || offset == conn->next_offset,
	       "the offset %lu comes instead of %lu", offset, conn->next_offset);
	if (conn->next_offset == 0 && offset > 0)
		reach(PATH_RESUMED);
	for (uint64_t at = 0; conn->next_offset == 0 && at < offset; at++)
		UPHOLD(by_offset[at] != NULL && by_offset[at]->acked_on != 0,
		       "the consumer resumes at %lu, but has not acked %lu", offset, at);
	by_offset[offset] = message;
	conn->next_offset = offset + 1;
}

/* What an earlier connection to the same process held may be requeued at any time. */
void ledger_deliver(struct client *client, struct message *message, bool is_flagged)
{
	uint64_t *last = &last_unflagged[message->queue];

	TRACE("consumer %u gets message %lu%s", client->queue, message->id,
	      is_flagged ? ", flagged" : "");
	if (message->is_delivered)
		reach(PATH_REDELIVERY);
	check_queued_once(client, message);
	if (is_stream(message->queue)) {
		check_offset(&client->conn, message);
		/* A stream has no flag, and its consumer goes back to the first unacked message. */
		is_flagged = message->is_delivered;
	}
	UPHOLD(!message->must_not_come || is_stream(message->queue) || client_is_misled(client),
	       "message %lu comes again, although it was acked before a clean stop", message->id);
	UPHOLD(!client->conn.is_first || !overtakes(client->conn.last_id, message),
	       "message %lu comes after message %lu", message->id, client->conn.last_id);
	if (!is_flagged && !client_is_misled(client)) {
		UPHOLD(!message->is_delivered, "message %lu comes again without the flag",
		       message->id);
		UPHOLD(!overtakes(*last, message), "message %lu first comes after message %lu",
		       message->id, *last);
		*last = message->id;
	}
	client->conn.last_id = message->id;
	message->is_delivered = true;
}

void ledger_confirm(const struct message *message)
{
	TRACE("message %lu is confirmed", message->id);
	message->original->is_confirmed = true;
	reach(PATH_CONFIRM);
}

void ledger_count_duplicates(void)
{
	FOR_EACH_MESSAGE(message) {
		if (message->original->queued == message->original && message != message->original)
			reach(PATH_DUPLICATE);
	}
}

void ledger_note_acks(const struct client *client)
{
	FOR_EACH_MESSAGE(message) {
		if (message->acked_on == client->conn.number)
			message->acked_in = client->conn.node->process.number;
	}
}

void ledger_settle_acks(unsigned process)
{
	FOR_EACH_MESSAGE(message)
		message->must_not_come |= message->acked_in == process;
}

bool ledger_is_drained(void)
{
	FOR_EACH_MESSAGE(message) {
		if (message->is_confirmed && !message->is_acked)
			return false;
	}
	return true;
}

void ledger_check_losses(void)
{
	FOR_EACH_MESSAGE(message) {
		UPHOLD(!message->is_confirmed || message->is_acked ||
			       last_unflagged[message->queue] <= message->id,
		       "message %lu was confirmed, and is lost", message->id);
	}
}
