/* Steps that clients, the clock and the operator take against a broker. A step's second byte names
 * the client, in its low two bits, and the channel, in the rest. */
#pragma once

#include "dataplane/amqp/method.h"
#include "tests/fuzz/fuzz.h"

enum script_step {
	/* These are built from a few names and values, so that they mostly make sense together. */
	CONNECT, /* whether frames are small, heartbeat */
	METHOD,  /* which, two names, flags, then pairs of an argument's name and value */
	PUBLISH, /* exchange, key, flags, size, a small number, then headers as above */
	SETTLE,  /* which of ack, nack and reject, how far back from the last tag, flags */

	/* These pass on the input's own bytes. */
	OPEN_TRANSPORT,
	RAW,
	FRAME, /* type, payload */

	CUT,   /* the size of the pieces from now on */
	STALL, /* stops reading, or starts again */
	FINISH,
	RESET,
	WAIT,     /* microseconds */
	OPERATOR, /* command, name */
	SCRIPT_STEPS,

	/* Added to a step: after it the broker is not polled, or is polled only once. */
	NO_POLL = 0x80,
	ONE_POLL = 0x40,
};

#define ON(client, channel) ((client) | (channel) << 2)

void play_script(struct wh_bytes steps);

/* Writes each of several scripts to `seed`, and calls `end` after it. A script starts with the
 * broker's options. */
void write_scripts(void (*end)(const char *name));

/* The operands that select this method or word. */
uint8_t method_operand(enum wh_method_id id);
uint8_t word_operand(const char *word);

/* Bits of the flags of METHOD and SETTLE. Each bit sets several fields, which few methods share. */
enum {
	DURABLE = 1 << 0,     /* requeue, global, active */
	AUTO_DELETE = 1 << 1, /* no_ack, multiple */
	EXCLUSIVE = 1 << 2,   /* internal, if_unused */
	PASSIVE = 1 << 3,     /* if_empty */
	NO_WAIT = 1 << 4,
};

/* Bits of the flags of PUBLISH. */
enum {
	PERSISTENT = 1 << 0,
	MANDATORY = 1 << 1,
	WITH_PRIORITY = 1 << 2,
	WITH_EXPIRATION = 1 << 3,
	WITH_REPLY_TO = 1 << 4,
	WITH_USER = 1 << 5,
	REPEATED = 1 << 6,
};

/* An argument's value is a word, unless one of these is added to a small number. */
enum {
	NUMBER = 0x80,
	OTHER_TYPE = 0xc0, /* true, false, an array, a table and so on */
};
