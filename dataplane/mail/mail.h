/* Everything that the roles say to each other. Each struct is the body of a mail, and is owned as
 * the mail is.
 *
 * Mail names things by id. Ids are never reused, so mail about something that is gone finds nothing
 * and is dropped. The id of a session, a queue or a consumer also tells which core has it. */
#pragma once

#include "dataplane/amqp/reply.h"
#include "dataplane/mail/credit.h"
#include "dataplane/mail/figures.h"
#include "dataplane/mail/post.h"
#include "dataplane/mail/rules.h"

#define WH_DIRECT_REPLY_TO "amq.rabbitmq.reply-to"

typedef uint64_t wh_id;

static inline wh_id wh_id_make(uint64_t serial, unsigned core)
{
	return serial * WH_ROLES_MAX + core;
}

static inline unsigned wh_id_core(wh_id id)
{
	return id % WH_ROLES_MAX;
}

enum wh_mail_type {
	/* Session to shard */
	WH_MAIL_PUBLISH,
	WH_MAIL_PUBLISH_ONE,
	WH_MAIL_MARK,
	WH_MAIL_CREDIT,

	/* Shard to session */
	WH_MAIL_MARK_PASSED,
	WH_MAIL_REFUSED,
	WH_MAIL_THROTTLE,
	WH_MAIL_CONSUMING,
	WH_MAIL_DELIVER,
	WH_MAIL_GOT,
	WH_MAIL_CANCELLED,

	/* Session to control */
	WH_MAIL_GREETED,
	WH_MAIL_METHOD,
	WH_MAIL_FAULT,
	WH_MAIL_RUN,
	WH_MAIL_ACK,
	WH_MAIL_BLOCKED,
	WH_MAIL_RESERVE,
	WH_MAIL_DESERTED,
	WH_MAIL_ENDED,

	/* Control to session */
	WH_MAIL_WRITE,
	WH_MAIL_RESUME,
	WH_MAIL_RIGHTS,
	WH_MAIL_PHASE,
	WH_MAIL_CHANNEL,
	WH_MAIL_RESERVED,

	/* Control to shard */
	WH_MAIL_CONSUME,
	WH_MAIL_GET,
	WH_MAIL_CANCEL,
	WH_MAIL_SETTLE,
	WH_MAIL_RELEASE,
	WH_MAIL_PREFETCH,
	WH_MAIL_LIMIT,
	WH_MAIL_LEND,
	WH_MAIL_RULES,
	WH_MAIL_INSPECT,
	WH_MAIL_QUERY,

	/* Shard to control */
	WH_MAIL_SLOTS,
	WH_MAIL_ANSWER,

	/* Between the store and a shard */
	WH_MAIL_PAGING,
	WH_MAIL_RESTORE,
	WH_MAIL_ATTEMPTS,
	WH_MAIL_BLOCK,
	WH_MAIL_SYNCED, /* the shard's oldest block; no body */
	WH_MAIL_LOAD,
	WH_MAIL_LOADED,
	WH_MAIL_LOAD_DONE,

	/* Shard to shard, without a body: FLUSHED answers once what came before is synced */
	WH_MAIL_FLUSH,
	WH_MAIL_FLUSHED,

	/* To or from a data core as a whole */
	WH_MAIL_ADD_HOST,
	WH_MAIL_ADD_QUEUE,
	WH_MAIL_ADD_EXCHANGE,
	WH_MAIL_BIND,
	WH_MAIL_UNROUTE,
	WH_MAIL_DROP_BLOB,
	WH_MAIL_USAGE,
	WH_MAIL_LEASE,
	WH_MAIL_MEMORY_LEVEL,
	WH_MAIL_TENANT,
	WH_MAIL_QUOTA,
	WH_MAIL_DESCRIBE,
	WH_MAIL_LINK,

	/* control/admin numbers its own from here. */
	WH_MAIL_ADMIN_FIRST,
};

/* Who is told if a queue refuses a message, by REFUSED, or if the log cannot keep up. */
struct wh_publisher {
	wh_id channel; /* 0 for a dead letter that is sent only once */
	uint64_t sequence;
};

/* In place of a channel, a queue's id with this bit: the queue forwards messages, and sends again
 * those that are refused. */
#define WH_FORWARDER (UINT64_C(1) << 63)
#define WH_FROM_SPOOL (UINT64_C(1) << 62) /* and with this one too, if they are dead letters */

struct wh_mail_refused {
	struct wh_publisher from;
	bool for_good; /* the queue would refuse it even if it were empty */
};

/* PUBLISH: the tail is small messages without an expiration, numbered from the publisher's
 * sequence. PUBLISH_ONE: it is any one message, with its reference to a blob. */
struct wh_mail_publish {
	wh_id queue;
	uint32_t count, body_bytes;
	struct wh_publisher from;
};

/* MARK comes back as MARK_PASSED once the publishes before it are in their queues. */
struct wh_mail_mark {
	wh_id session;
	wh_id channel;     /* 0 for a fence */
	uint64_t sequence; /* the channel's latest publish */
	wh_id publisher;   /* a channel whose persistent publishes must be synced as well, or 0 */
};

/* The channel publishes faster than the disk writes, or no longer does. */
struct wh_mail_throttle {
	wh_id channel;
	bool waits;
	bool by_queue; /* or faster than one queue gets rid of what is dead */
};

struct wh_mail_credit {
	wh_id consumer;
	uint64_t bytes;
};

/* CONSUME is passed on as CONSUMING, which answers the method. The tail is the consumer tag and,
 * for a consumer of direct replies, their address. */
struct wh_mail_consume {
	wh_id session, channel, queue, consumer;
	int64_t priority;
	uint32_t timeout_ms; /* for each ack; 0 for none */
	uint16_t prefetch;
	uint8_t tag_bytes;
	bool no_ack, no_wait;
};

struct wh_mail_prefetch {
	wh_id consumer;
	uint16_t prefetch;
};

/* The tail is `count` messages, which the shard numbers from `first_number`. */
struct wh_mail_deliver {
	wh_id consumer;
	uint64_t first_number;
	uint32_t count;
	uint32_t credit_bytes;
};

/* GET is passed on as GOT, which answers the method. Its tail is the message, if there was one:
 * number 0 of a hidden consumer. */
struct wh_mail_get {
	wh_id session, channel, queue, consumer;
	uint64_t messages_left;
	uint32_t timeout_ms;
	bool no_ack;
};

/* CANCEL is passed on as CANCELLED, behind the consumer's last delivery. */
struct wh_mail_cancel {
	wh_id session, consumer;
	bool by_client; /* then it answers the method */
	bool tell_client;
};

/* The tail is the identity that the transport vouches for. */
struct wh_mail_greeted {
	wh_id session;
	struct wh_endpoint peer, local;
	const char *protocol, *cipher; /* constants, or NULL without TLS */
	bool is_operator;
};

/* The session is parked until METHOD or FAULT is answered. The tail is the frame's payload. */
struct wh_mail_method {
	wh_id session;
	uint16_t channel_number;
};

struct wh_mail_fault {
	wh_id session;
	uint16_t channel_number;
	bool framing_lost; /* no close-ok can be recognised */
	struct wh_error error;
};

/* "These delivery tags are those numbers of that consumer." */
struct wh_mail_run {
	wh_id channel, consumer;
	uint64_t first_tag, first_number, count;
	uint64_t delivered_us;
	uint32_t timeout_ms;
};

/* One ack, nack or reject, or plain acks for consecutive tags. */
struct wh_mail_ack {
	wh_id channel;
	uint64_t first_tag, last_tag;
	uint32_t method;
	bool multiple, requeue;
};

struct wh_mail_blocked {
	wh_id session;
	bool blocked;
};

/* RESERVE asks for room for a large body. RESERVED answers with the same bytes, and before that
 * with 0 if the session has to wait. */
struct wh_mail_reserve {
	wh_id session;
	uint64_t bytes;
	bool in_transaction; /* so what it holds is freed only if it goes on */
};

/* A session's last word. The tail is the reason, if it ended of its own accord. */
struct wh_mail_ended {
	wh_id session;
};

/* The client has gone while its session still waits. */
struct wh_mail_deserted {
	wh_id session;
	wh_id committing; /* the channel whose tx.commit it waits for, or 0 */
};

/* RESUME, and WRITE, whose tail is whole frames. */
struct wh_mail_session {
	wh_id session;
};

/* Before the phase OPEN, and after each change. The tail is the user's name. */
struct wh_mail_rights {
	wh_id session, host;
	bool writes_all;    /* or else control is asked about each exchange, or routing key, once */
	bool impersonates;  /* any user_id will do */
	bool checks_topics; /* the user has topic permissions in this virtual host */
};

enum wh_phase {
	WH_PHASE_GREETING,  /* before the protocol header */
	WH_PHASE_HANDSHAKE, /* only channel 0 exists */
	WH_PHASE_OPEN,
	WH_PHASE_CLOSING, /* channels are gone, and only channel 0 is listened to */
	WH_PHASE_ENDING,  /* nothing is listened to */
};

struct wh_mail_phase {
	wh_id session;
	enum wh_phase phase;
	/* For OPEN: */
	uint32_t frame_max;
	uint16_t heartbeat_s;
	bool tell_blocked;
};

enum wh_channel_change {
	WH_CHANNEL_OPENED,
	WH_CHANNEL_CONFIRMS,
	WH_CHANNEL_TRANSACTS,
	WH_CHANNEL_CANCELS, /* a consumer tag, the tail, that control no longer knows */
	WH_CHANNEL_RECOVERS,
	WH_CHANNEL_MAY_PUBLISH, /* the tail is the basic.publish, and 1 if only its key is allowed
				 */
	WH_CHANNEL_FAILED,      /* only close and close-ok are listened to */
	WH_CHANNEL_CLOSED,
};

struct wh_mail_channel {
	wh_id session, channel;
	uint16_t number;
	enum wh_channel_change change;
};

enum wh_settlement {
	WH_SETTLED_ACK,
	WH_SETTLED_DEAD,     /* a reject or a nack without requeue */
	WH_SETTLED_RETURNED, /* requeued by a nack or a recover */
	WH_SETTLED_FAILED,   /* by a reject */
};

/* Bit i of `numbers` stands for the consumer's delivery number `first_number` + i. */
struct wh_mail_settle {
	wh_id consumer;
	uint64_t first_number, numbers;
	enum wh_settlement how;
};

/* Removes a channel's consumers and requeues all that they hold. */
struct wh_mail_release {
	wh_id session;
	wh_id channel; /* 0 for all of the session's */
	enum wh_parting {
		WH_PARTING_CLOSED,
		WH_PARTING_LOST,     /* the client went away without a word */
		WH_PARTING_STOPPING, /* the broker's doing, which counts against no message */
	} why;
};

/* A channel's prefetch limit. A shard that has all the channel's consumers applies it alone. If
 * `shared`, each delivery needs a slot lent by control, and the shard reports with SLOTS. */
struct wh_mail_limit {
	wh_id session, channel;
	uint32_t epoch;
	uint16_t limit; /* 0 for none */
	bool shared;
};

struct wh_mail_lend {
	wh_id channel;
	uint32_t slots;
};

struct wh_mail_slots {
	wh_id channel;
	int64_t change; /* in the slots that the shard holds */
	uint32_t epoch;
	bool wants_more;
};

enum wh_query {
	WH_QUERY_SYNC, /* does nothing: its answer shows that earlier mail was handled */
	WH_QUERY_CREATE,
	WH_QUERY_COUNT,
	WH_QUERY_PURGE,
	WH_QUERY_DELETE,
	WH_QUERY_DELETE_IF_EMPTY,
	WH_QUERY_HALT, /* the shard drops nothing more of its own accord, and syncs its log */
};

/* For CREATE, the tail is a struct wh_queue_rules if the queue has any. */
struct wh_mail_query {
	wh_id ticket, queue;
	enum wh_query query;
	/* For CREATE: */
	bool durable;
	uint64_t key; /* in the store, or 0 without one */
};

/* The counts are from before a purge or a delete. */
struct wh_mail_answer {
	wh_id ticket;
	uint64_t ready, unacknowledged;
	bool refused; /* no such queue, or not empty */
};

/* The tail is the queue's new struct wh_queue_rules, if it has any. Its priorities stay. */
struct wh_mail_rules {
	wh_id queue;
};

/* Its ANSWER has the queue's counts, and a tail of as many struct wh_glimpse as fit. */
struct wh_mail_inspect {
	wh_id ticket, queue;
	bool unacknowledged;     /* or else those that are ready, and then those that are delayed */
	uint32_t skipped, count; /* `skipped` is for the latter, and together they are few */
	uint32_t shown_bytes_max;
	wh_id consumer; /* the former start at this delivery */
	uint64_t number;
};

enum wh_described {
	WH_DESCRIBE_QUEUE,
	WH_DESCRIBE_CONSUMER,
	WH_DESCRIBE_EXCHANGE,
	WH_DESCRIBE_SESSION,
	WH_DESCRIBE_CORE,
};

/* The tail of its ANSWER is a struct wh_figures, or for the core a struct wh_core_figures. */
struct wh_mail_describe {
	wh_id ticket, id;
	enum wh_described what;
};

/* ADD_HOST and ADD_QUEUE, whose tail is the name, and UNROUTE, which is for anything that a routing
 * table has. */
struct wh_mail_route {
	wh_id id;
	wh_id host;     /* of a queue that is added */
	bool is_hidden; /* from the default exchange */
};

/* The tail is the name. For an exchange that is there already, it changes the rules. */
struct wh_mail_exchange {
	wh_id id, host;
	bool internal;
	struct wh_exchange_rules rules;
};

/* The tail is the key and then the arguments. */
struct wh_mail_bind {
	wh_id id, source, destination;
	uint32_t weight;
	uint8_t key_bytes;
};

/* How much of one lane may be in memory, and how the log is to be written. */
struct wh_mail_paging {
	size_t idle_bytes, busy_bytes; /* without and with consumers */
	size_t hoard_bytes;   /* unacknowledged in one queue, once memory is getting short */
	size_t waiting_bytes; /* for all of one shard's delayed messages and retries */
	size_t reading_bytes; /* for all that it reads ahead once `busy_bytes` is 0 */
	size_t block_bytes;
	bool reclaims; /* queues are to give up what they hold beyond their share */
	bool restored; /* every shard has its queues, so expired messages may be dead-lettered */
};

/* What the store holds of a lane at start-up. All of it is still on disk. */
struct wh_mail_restore {
	wh_id queue;
	uint64_t first_number, next_number, delivered_end;
	uint64_t count, body_bytes;
	uint8_t priority;
	bool has_deadlines;
	bool is_spool;
	uint64_t stored_bytes; /* that its live messages take in the log, roughly */
};

/* What is known of a persistent message's earlier deliveries, from its shard or from the store. */
struct wh_mail_attempts {
	wh_id queue;
	uint64_t number;      /* 0 to forget all of the queue's */
	uint64_t due_unix_us; /* 0 unless its retry is delayed */
	uint32_t count;       /* 0 once it is gone */
	uint8_t priority;
	bool is_suspect;
};

struct wh_mail_block {
	struct wh_block *block;
};

/* Asks for about so many bytes of messages, from this number on. */
struct wh_mail_load {
	wh_id queue;
	uint64_t lane_key, first_number;
	size_t bytes;
	enum {
		WH_LOAD_FOR_LANE,
		WH_LOAD_FOR_DEFERRED, /* for their dead letters */
		WH_LOAD_FOR_TIMETABLE,
	} purpose;
};

/* LOADED, and LOAD_DONE, which gives it back. */
struct wh_mail_loaded {
	struct wh_load *load;
};

#define WH_LINK_BYTES (16 * WH_KIB)

/* A link is a connection from the admin role to a data core. Each side has at most one DATA, of up
 * to WH_LINK_BYTES, that the other has not TAKEN. */
struct wh_mail_link {
	uint64_t link;
	enum {
		WH_LINK_OPEN,
		WH_LINK_DATA,
		WH_LINK_TAKEN,
		WH_LINK_CLOSE,
	} step;
};

struct wh_mail_drop_blob {
	struct wh_blob *blob;
};

/* The tail is a struct wh_account_change for each of the core's accounts that has changed. */
struct wh_mail_usage {
	uint64_t memory_bytes;    /* without the large bodies that are reserved */
	uint64_t unwritten_bytes; /* in its journal */
	struct wh_cost spent, released;
	struct wh_cost wanted; /* if that is anything, a LEASE answers */
};

struct wh_mail_lease {
	struct wh_cost granted;
	struct wh_cost most; /* that the core could have now */
	struct wh_cost overdraft;
	struct wh_cost usual; /* what it keeps far beyond this, it gives back */
};

enum wh_memory_level {
	WH_MEMORY_AMPLE,
	WH_MEMORY_SHORT,     /* the alarm is raised */
	WH_MEMORY_TIGHT,     /* and little is kept for each connection */
	WH_MEMORY_FULL,      /* and without a store no dead letter is made */
	WH_MEMORY_EXHAUSTED, /* and all else that would take more is held back or refused */
};

enum wh_disk_level {
	WH_DISK_AMPLE,
	WH_DISK_LOW,       /* or failing: the alarm is raised */
	WH_DISK_EXHAUSTED, /* and no dead letter is made */
};

/* Why a virtual host's publishers are blocked. */
enum wh_blockage {
	WH_NOT_BLOCKED,
	WH_BLOCKED_FOR_MEMORY,
	WH_BLOCKED_FOR_DISK,
	WH_BLOCKED_FOR_BYTES,
	WH_BLOCKED_FOR_RATE,
	WH_PAUSED, /* while the broker makes room: clients are not told */
};

/* As connection.blocked gives them. */
static const char *const wh_blockage_names[] = { "",
						 "low on memory",
						 "low on disk",
						 "virtual host is over max-bytes",
						 "virtual host is over max-publish-rate",
						 "" };

/* The first that is announced, or else any pause. */
static inline enum wh_blockage wh_blockage_either(enum wh_blockage one, enum wh_blockage other)
{
	return one == WH_NOT_BLOCKED || (one == WH_PAUSED && other != WH_NOT_BLOCKED) ? other : one;
}

struct wh_mail_memory_level {
	enum wh_memory_level level;
	enum wh_disk_level disk_level;
	enum wh_blockage blockage; /* of every virtual host */
	bool is_wanted;            /* a large body waits for room */
	bool is_swamped;           /* much waits for the disk, or the store is behind */
};

/* A virtual host has come, changed or gone. */
struct wh_mail_tenant {
	wh_id host;
	uint32_t number;
	enum wh_blockage blockage;
	bool is_limited; /* so its publishers need a quota */
	bool has_new_limits, is_gone;
};

/* A core asks with the publishes that it has left, or owes. Control answers with so many more, and
 * with the bytes that the host may now publish there. */
struct wh_mail_quota {
	wh_id host;
	uint32_t number;
	int64_t bytes, publishes;
};
