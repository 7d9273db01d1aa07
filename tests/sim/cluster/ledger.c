/* Records every publish, and checks each delivery against what the clients have been promised. */
#include "tests/sim/cluster/client.h"

#define MESSAGES_MAX 8192
#define PATTERN_OFFSETS 251

static struct message messages[MESSAGES_MAX];
static unsigned message_count;
static uint64_t last_unflagged[QUEUES_MAX];
static uint8_t pattern[BODY_BYTES_MOST + PATTERN_OFFSETS], body[BODY_BYTES_MOST];

#define FOR_EACH_MESSAGE(it) \
	for (struct message * (it) = messages; (it) < messages + message_count; (it)++)

void ledger_reset(void)
{
	struct wh_random random = { 0 };

	message_count = 0;
	memset(last_unflagged, 0, sizeof(last_unflagged));
	if (wh_word_at(pattern) != 0)
		return;
	for (size_t at = 0; at < sizeof(pattern); at++)
		pattern[at] = (uint8_t)wh_random_next(&random);
}

struct message *ledger_publish(const struct client *client, size_t body_bytes)
{
	EXPECT(message_count < MESSAGES_MAX, "there are too many messages");
	messages[message_count] = (struct message){ message_count + 1, client->queue,
						    client->conn.number, body_bytes };
	return &messages[message_count++];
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
	return earlier_id >= message->id && messages[earlier_id - 1].stream == message->stream;
}

/* What an earlier connection to the same process held may be requeued at any time. */
void ledger_deliver(struct client *client, struct message *message, bool is_flagged)
{
	uint64_t *last = &last_unflagged[message->queue];

	TRACE("consumer %u gets message %lu%s", client->queue, message->id,
	      is_flagged ? ", flagged" : "");
	if (message->is_delivered)
		reach(PATH_REDELIVERY);
	UPHOLD(!message->must_not_come || client_is_misled(client),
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
