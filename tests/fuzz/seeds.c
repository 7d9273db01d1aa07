/* Seed scripts. The conn target starts from them, and the store target from the directories that
 * they leave behind. */
#include "control/command/msg.h"
#include "tests/fuzz/broker.h"
#include "tests/fuzz/client.h"
#include "tests/fuzz/script.h"

#define WORD word_operand
#define CALL(client, id, first, second, ...) \
	STEP(METHOD, ON(client, 1), method_operand(WH_##id), WORD(first), WORD(second), __VA_ARGS__)
#define SEND(client, exchange, key, ...) \
	STEP(PUBLISH, ON(client, 1), WORD(exchange), WORD(key), __VA_ARGS__)

static void begin(uint8_t options)
{
	STEP(options);
	STEP(CONNECT, 0, 0, 0);
	STEP(CONNECT, 1, 1, 2);
}

static void work_queue(uint8_t options)
{
	begin(options);
	CALL(0, QUEUE_DECLARE, "a", "", DURABLE);
	CALL(0, CONFIRM_SELECT, "", "", 0);
	CALL(1, BASIC_QOS, "c", "", 0);
	CALL(1, BASIC_CONSUME, "a", "b", 0);
	SEND(0, "", "a", PERSISTENT | REPEATED, 5);
	STEP(CUT, 0, 3);
	SEND(0, "", "a", 0, 9);
	SEND(0, "", "b", MANDATORY, 9);
	STEP(SETTLE, ON(1, 1), 0, 1, 0);
	STEP(SETTLE, ON(1, 1), 1, 0, DURABLE | AUTO_DELETE);
	CALL(1, BASIC_RECOVER, "", "", DURABLE);
	CALL(1, BASIC_CANCEL, "", "b", 0);
	CALL(0, BASIC_GET, "a", "", 0);
	for (unsigned command = 0; command <= WH_COMMAND_TOTALS; command++)
		STEP(OPERATOR, 0, (uint8_t)command);
	STEP(FINISH, 1);
}

static void routing(void)
{
	begin(TWO_CORES | WITH_STORE);
	CALL(0, EXCHANGE_DECLARE, "a", "topic", DURABLE, WORD("alternate-exchange"), WORD("b"));
	CALL(0, EXCHANGE_DECLARE, "b", "headers", DURABLE);
	CALL(0, EXCHANGE_DECLARE, "c", "x-consistent-hash", DURABLE | AUTO_DELETE);
	CALL(0, QUEUE_DECLARE, "a", "", DURABLE);
	CALL(1, QUEUE_DECLARE, "b", "", EXCLUSIVE);
	CALL(0, QUEUE_BIND, "a", "a", 0, WORD("a.#.b"));
	CALL(0, QUEUE_BIND, "a", "c", 0, WORD("1"));
	CALL(1, QUEUE_BIND, "b", "b", 0, 0, WORD("x-match"), WORD("any"), WORD("a"), NUMBER);
	CALL(0, EXCHANGE_BIND, "c", "a", 0, WORD("*.b"));
	SEND(0, "a", "a.b", PERSISTENT, 20);
	SEND(0, "a", "c", PERSISTENT, 20, 0, WORD("a"), NUMBER);
	SEND(0, "", "c", PERSISTENT, 20, 0, WORD("BCC"), OTHER_TYPE + 4, WORD("a"), WORD("b"));
	CALL(0, QUEUE_UNBIND, "a", "c", 0, WORD("1"));
	CALL(0, EXCHANGE_DELETE, "b", "", 0);
	STEP(OPERATOR, 1, WH_COMMAND_CLOSE_CONNECTION);
}

static void access_and_policies(void)
{
	begin(TWO_CORES | WITH_STORE);
	CALL(0, QUEUE_DECLARE, "a", "", DURABLE);
	CALL(0, QUEUE_DECLARE, "b", "", 0);
	CALL(1, BASIC_CONSUME, "b", "", 0);
	SEND(0, "", "a", PERSISTENT, 20);
	STEP(OPERATOR, 0, WH_COMMAND_PUT_POLICY, WORD("a"), 0x12, 0x01, 1, 2, WORD("amq.fanout"));
	STEP(OPERATOR, 0, WH_COMMAND_PUT_PERMISSION, WORD("a"), WORD("a"));
	SEND(0, "", "a", PERSISTENT, 20);
	STEP(OPERATOR, 0, WH_COMMAND_DELETE_POLICY, WORD("a"));
	STEP(OPERATOR, 0, WH_COMMAND_PUT_USER, WORD("a"));
	STEP(OPERATOR, 0, WH_COMMAND_DELETE_VHOST, WORD(""));
}

static void dead_letters(void)
{
	begin(TWO_CORES | WITH_STORE);
	CALL(0, QUEUE_DECLARE, "a", "", DURABLE, WORD("x-max-length"), NUMBER + 5,
	     WORD("x-max-priority"), NUMBER + 2, WORD("x-dead-letter-exchange"), WORD(""),
	     WORD("x-dead-letter-routing-key"), WORD("b"));
	CALL(0, QUEUE_DECLARE, "b", "", DURABLE, WORD("x-message-ttl"), NUMBER + 60,
	     WORD("x-dead-letter-exchange"), WORD("amq.fanout"));
	CALL(0, QUEUE_DECLARE, "c", "", DURABLE, WORD("x-max-length-bytes"), NUMBER + 40,
	     WORD("x-overflow"), WORD("reject-publish"));
	CALL(0, QUEUE_BIND, "c", "amq.fanout", 0);
	SEND(0, "", "a", PERSISTENT | REPEATED | WITH_PRIORITY, 4, 1);
	SEND(0, "", "a", PERSISTENT | WITH_EXPIRATION, 4, 200);
	CALL(1, BASIC_GET, "a", "", 0);
	STEP(SETTLE, ON(1, 1), 2, 0, 0);
	STEP(WAIT, 0, TWO_TO_THE(17));
	SEND(0, "", "b", PERSISTENT, 4, 0, WORD("x-death"), OTHER_TYPE + 6, WORD("b"),
	     WORD("expired"));
}

static void retries_and_delays(void)
{
	begin(TWO_CORES | WITH_STORE);
	CALL(0, QUEUE_DECLARE, "a", "", DURABLE, WORD("x-delivery-limit"), NUMBER + 2,
	     WORD("x-delayed-retry-type"), WORD("all"), WORD("x-delayed-retry-min"), NUMBER + 20,
	     WORD("x-dead-letter-exchange"), WORD("amq.fanout"));
	CALL(0, EXCHANGE_DECLARE, "a", "x-delayed-message", DURABLE, WORD("x-delayed-type"),
	     WORD("fanout"));
	CALL(0, QUEUE_BIND, "a", "a", 0);
	CALL(1, BASIC_CONSUME, "a", "b", 0);
	SEND(0, "a", "a", PERSISTENT | REPEATED, 4, 0, WORD("x-delay"), NUMBER + 10);
	STEP(WAIT, 0, TWO_TO_THE(17));
	STEP(SETTLE, ON(1, 1), 1, 0, DURABLE | AUTO_DELETE);
	STEP(WAIT, 0, TWO_TO_THE(17));
	SEND(0, "a", "a", PERSISTENT, 4, 0, WORD("x-delay"), NUMBER + 60);
	CALL(0, QUEUE_PURGE, "amq.delayed.a", "", 0);
	SEND(0, "a", "a", PERSISTENT, 4, 0, WORD("x-delay"), NUMBER + 60);
	STEP(FINISH, 1);
}

static void transactions(void)
{
	begin(WITH_STORE | PAGES_AT_ONCE);
	CALL(0, QUEUE_DECLARE, "a", "", DURABLE, WORD("x-single-active-consumer"), OTHER_TYPE);
	CALL(0, QUEUE_DECLARE, "b", "", DURABLE, WORD("x-expires"), NUMBER + 50);
	CALL(0, TX_SELECT, "", "", 0);
	CALL(0, BASIC_QOS, "b", "", DURABLE);
	CALL(0, BASIC_CONSUME, "a", "a", 0, WORD("x-priority"), NUMBER + 1);
	SEND(0, "", "a", PERSISTENT | REPEATED, 12);
	CALL(0, TX_COMMIT, "", "", 0);
	STEP(SETTLE, ON(0, 1), 0, 0, AUTO_DELETE);
	CALL(0, TX_ROLLBACK, "", "", 0);
	STEP(SETTLE, ON(0, 1), 0, 0, 0);
	CALL(0, TX_COMMIT, "", "", 0);
	CALL(1, BASIC_CONSUME, "amq.rabbitmq.reply-to", "", AUTO_DELETE);
	SEND(1, "", "a", WITH_REPLY_TO | WITH_USER, 3, WORD("guest"));
	CALL(1, QUEUE_PURGE, "b", "", 0);
	CALL(1, QUEUE_DELETE, "b", "", 0);
	CALL(0, CHANNEL_CLOSE, "", "", 0);
}

static void pressure(void)
{
	begin(TWO_CORES | LITTLE_MEMORY);
	CALL(0, QUEUE_DECLARE, "a", "", 0);
	CALL(0, QUEUE_DECLARE, "b", "", 0);
	CALL(0, QUEUE_BIND, "a", "amq.fanout", 0);
	CALL(0, QUEUE_BIND, "b", "amq.fanout", 0);
	CALL(1, BASIC_CONSUME, "a", "", AUTO_DELETE);
	STEP(STALL, 1);
	for (unsigned count = 0; count < 5; count++)
		SEND(0, "amq.fanout", "", 0, TWO_TO_THE(17));
	STEP(STALL, 1);
	STEP(OPERATOR, 0, WH_COMMAND_PURGE_QUEUE, WORD("b"));
	STEP(WAIT, 0, TWO_TO_THE(22));
	STEP(RESET, 0);
}

static void raw_method(uint16_t channel, struct wh_method method)
{
	STEP(RAW, 0);
	wh_method_encode(&seed, channel, &method);
}

static void raw_bytes(void)
{
	STEP(0);
	STEP(OPEN_TRANSPORT, 0);
	STEP(RAW, 0, 'A', 'M', 'Q', 'P', 0, 0, 9, 1);
	raw_method(0, (struct wh_method){ WH_CONNECTION_START_OK, .mechanism = wh_text("PLAIN"),
					  .secret = wh_bytes_of("\0guest\0guest", 12) });
	raw_method(0, (struct wh_method){ WH_CONNECTION_TUNE_OK, .heartbeat = 1 });
	raw_method(0, (struct wh_method){ WH_CONNECTION_OPEN, .virtual_host = wh_text("/") });
	raw_method(1, (struct wh_method){ WH_CHANNEL_OPEN });
	raw_method(1, (struct wh_method){ WH_QUEUE_DECLARE, .queue = wh_text("a") });
	raw_method(1, (struct wh_method){ WH_BASIC_CONSUME, .queue = wh_text("a") });
	STEP(FRAME, ON(0, 1), WH_FRAME_METHOD, 0, 60, 0, 40, 0, 0, 0, 1, 'a', 0);
	STEP(FRAME, ON(0, 1), WH_FRAME_HEADER, 0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, 0x10, 0, 2);
	STEP(FRAME, ON(0, 1), WH_FRAME_BODY, 'x');
	STEP(FRAME, ON(0, 0), WH_FRAME_HEARTBEAT);
	STEP(FRAME, ON(0, 1), WH_FRAME_BODY, 'y', 'z');
	raw_method(1, (struct wh_method){ WH_BASIC_ACK, .delivery_tag = 1 });
	raw_method(0, (struct wh_method){ WH_CONNECTION_CLOSE });
}

/* Writes enough to the WAL for new segments, a checkpoint and a compacted record. */
static void long_wal(void)
{
	begin(WITH_STORE);
	CALL(0, QUEUE_DECLARE, "a", "", DURABLE);
	CALL(0, QUEUE_DECLARE, "b", "", DURABLE);
	CALL(0, CONFIRM_SELECT, "", "", 0);
	SEND(0, "", "a", PERSISTENT | REPEATED, 2);
	CALL(0, BASIC_GET, "a", "", AUTO_DELETE);
	CALL(0, BASIC_CONSUME, "b", "", AUTO_DELETE);
	for (unsigned count = 0; count < 20; count++) {
		SEND(0, "", count % 8 == 0 ? "a" : "b", PERSISTENT, 2);
		STEP(WAIT, 0, TWO_TO_THE(count % 5 == 0 ? 21 : 16));
	}
}

void write_scripts(void (*end)(const char *name))
{
	work_queue(0);
	end("work-queue");
	work_queue(TWO_CORES | WITH_STORE);
	end("stored-work-queue");
	routing();
	end("routing");
	access_and_policies();
	end("access-and-policies");
	dead_letters();
	end("dead-letters");
	retries_and_delays();
	end("retries-and-delays");
	transactions();
	end("transactions");
	pressure();
	end("pressure");
	raw_bytes();
	end("raw");
	long_wal();
	end("long-wal");
}
