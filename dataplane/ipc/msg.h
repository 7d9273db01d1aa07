/* Everything that the roles say to each other. Each struct is the body of a mail, and is owned as
 * the mail is.
 *
 * Mail names things by id. Ids are never reused, so mail about something that is gone finds nothing
 * and is dropped. The id of a session, a queue or a consumer also tells which core has it. */
#pragma once

#include "dataplane/amqp/queue_args.h"
#include "dataplane/amqp/reply.h"
#include "dataplane/ipc/credit.h"
#include "dataplane/ipc/ring.h"
#include "dataplane/ipc/stats.h"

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

enum wh_msg_type {
#define MSG(type, ...) WH_MSG_##type,
#include "dataplane/ipc/msg.def"
	WH_MSG_TYPES,
};

/* For the dispatch that a receiver makes of msg.def. It expects `msg` in scope. */
#define WH_MSG_CASE(receiver, type, body, handler)                                 \
	case WH_MSG_##type:                                                        \
		handler(receiver, (const struct wh_msg_##body *)wh_msg_body(msg)); \
		break;

/* Which of its virtual host's accounts pays for what a message's handler allocates. */
static const enum wh_account_kind wh_msg_accounts[WH_MSG_TYPES] = {
#define MSG(type, sender, body, handler, account) WH_FOR_##account,
#include "dataplane/ipc/msg.def"
};

/* The body of a message that has at most a tail: a row's field values for ROW, a line for LOG.
 * SYNCED is about the shard's oldest block. FLUSHED answers FLUSH once all that came before the
 * FLUSH is synced. */
struct wh_msg_empty {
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

struct wh_msg_refused {
	struct wh_publisher from;
	bool for_good; /* the queue would refuse it even if it were empty */
};

/* PUBLISH: the tail is small messages without an expiration, numbered from the publisher's
 * sequence. PUBLISH_ONE: it is any one message, with its reference to a blob. */
struct wh_msg_publish {
	wh_id queue;
	uint32_t count, body_bytes;
	struct wh_publisher from;
};

/* MARK comes back as MARK_PASSED once the publishes before it are in their queues. */
struct wh_msg_barrier {
	wh_id conn;
	wh_id channel;     /* 0 for a fence */
	uint64_t sequence; /* the channel's latest publish */
	wh_id publisher;   /* a channel whose persistent publishes must be synced as well, or 0 */
};

/* The channel publishes faster than the disk writes, or no longer does. */
struct wh_msg_throttle {
	wh_id channel;
	bool waits;
	bool by_queue; /* or faster than one queue gets rid of what is dead */
};

struct wh_msg_consumer_credit {
	wh_id consumer;
	uint64_t bytes;
};

/* CONSUME is passed on as CONSUMING, which answers the method. The tail is the consumer tag and,
 * for a consumer of direct replies, their address. */
struct wh_msg_consume {
	wh_id conn, channel, queue, consumer;
	int64_t priority;
	uint32_t timeout_ms; /* for each ack; 0 for none */
	uint16_t prefetch;
	uint8_t tag_bytes;
	bool no_ack, no_wait;
};

struct wh_msg_prefetch {
	wh_id consumer;
	uint16_t prefetch;
};

/* The tail is `count` messages, which the shard numbers from `first_number`. */
struct wh_msg_deliver {
	wh_id consumer;
	uint64_t first_number;
	uint32_t count;
	uint32_t credit_bytes;
};

/* GET is passed on as GOT, which answers the method. Its tail is the message, if there was one:
 * number 0 of a hidden consumer. */
struct wh_msg_get {
	wh_id conn, channel, queue, consumer;
	uint64_t messages_left;
	uint32_t timeout_ms;
	bool no_ack;
};

/* CANCEL is passed on as CANCELLED, behind the consumer's last delivery. */
struct wh_msg_cancel {
	wh_id conn, consumer;
	bool by_client; /* then it answers the method */
	bool tell_client;
};

/* The tail is the identity that the transport vouches for. */
struct wh_msg_protocol_header {
	wh_id conn;
	struct wh_endpoint peer, local;
	const char *protocol, *cipher; /* constants, or NULL without TLS */
	bool is_operator;
};

/* The session is parked until METHOD or FAULT is answered. The tail is the frame's payload. */
struct wh_msg_method {
	wh_id conn;
	uint16_t channel_number;
};

struct wh_msg_protocol_error {
	wh_id conn;
	uint16_t channel_number;
	bool framing_lost; /* no close-ok can be recognised */
	struct wh_error error;
};

/* "These delivery tags are those numbers of that consumer." */
struct wh_msg_tag_range {
	wh_id channel, consumer;
	uint64_t first_tag, first_number, count;
	uint64_t delivered_us;
	uint32_t timeout_ms;
};

/* One ack, nack or reject, or plain acks for consecutive tags. */
struct wh_msg_ack {
	wh_id channel;
	uint64_t first_tag, last_tag;
	uint32_t method;
	bool multiple, requeue;
};

struct wh_msg_blocked {
	wh_id conn;
	bool blocked;
};

/* RESERVE asks for room for a large body. RESERVED answers with the same bytes, and before that
 * with 0 if the session has to wait. */
struct wh_msg_reserve {
	wh_id conn;
	uint64_t bytes;
	bool in_transaction; /* so what it holds is freed only if it goes on */
};

/* A session's last word. The tail is the reason, if it ended of its own accord. */
struct wh_msg_conn_closed {
	wh_id conn;
};

/* The client has gone while its session still waits. */
struct wh_msg_peer_gone {
	wh_id conn;
	wh_id committing; /* the channel whose tx.commit it waits for, or 0 */
};

/* RESUME, and WRITE, whose tail is whole frames. */
struct wh_msg_conn {
	wh_id conn;
};

/* Before the phase OPEN, and after each change. The tail is the user's name. */
struct wh_msg_permissions {
	wh_id conn, host;
	bool writes_all;    /* or else control is asked about each exchange, or routing key, once */
	bool impersonates;  /* any user_id will do */
	bool checks_topics; /* the user has topic permissions in this virtual host */
};

enum wh_conn_state {
	WH_CONN_NEW,       /* before the protocol header */
	WH_CONN_HANDSHAKE, /* only channel 0 exists */
	WH_CONN_OPEN,
	WH_CONN_CLOSING, /* channels are gone, and only channel 0 is listened to */
	WH_CONN_ENDING,  /* nothing is listened to */
};

struct wh_msg_conn_state {
	wh_id conn;
	enum wh_conn_state phase;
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

struct wh_msg_channel {
	wh_id conn, channel;
	uint16_t number;
	enum wh_channel_change change;
};

enum wh_settlement {
	WH_SETTLED_ACK,
	WH_SETTLED_DEAD,     /* a reject or a nack without requeue */
	WH_SETTLED_REQUEUED, /* requeued by a nack or a recover */
	WH_SETTLED_FAILED,   /* by a reject */
};

/* Bit i of `numbers` stands for the consumer's delivery number `first_number` + i. */
struct wh_msg_settle {
	wh_id consumer;
	uint64_t first_number, numbers;
	enum wh_settlement how;
};

/* Removes a channel's consumers and requeues all that they hold. */
struct wh_msg_release {
	wh_id conn;
	wh_id channel; /* 0 for all of the session's */
	enum wh_close_reason {
		WH_CLOSE_ORDERLY,
		WH_CLOSE_PEER_LOST, /* the client went away without a word */
		WH_CLOSE_SHUTDOWN,  /* the broker's doing, which counts against no message */
	} why;
};

/* A channel's prefetch limit. A shard that has all the channel's consumers applies it alone. If
 * `shared`, each delivery needs a slot lent by control, and the shard reports with SLOTS. */
struct wh_msg_channel_prefetch {
	wh_id conn, channel;
	uint32_t epoch;
	uint16_t limit; /* 0 for none */
	bool shared;
};

struct wh_msg_prefetch_grant {
	wh_id channel;
	uint32_t slots;
};

struct wh_msg_prefetch_report {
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

/* For CREATE, the tail is a struct wh_queue_args if the queue has any. */
struct wh_msg_query {
	wh_id completion, queue;
	enum wh_query query;
	/* For CREATE: */
	bool durable;
	uint64_t key; /* in the store, or 0 without one */
};

/* The counts are from before a purge or a delete. */
struct wh_msg_completion {
	wh_id completion;
	uint64_t ready, unacknowledged;
	bool refused; /* no such queue, or not empty */
};

/* The tail is the queue's new struct wh_queue_args, if it has any. Its priorities stay. */
struct wh_msg_queue_args {
	wh_id queue;
};

/* Its ANSWER has the queue's counts, and a tail of as many struct wh_peek_entry as fit. */
struct wh_msg_peek {
	wh_id completion, queue;
	bool unacknowledged;     /* or else those that are ready, and then those that are delayed */
	uint32_t skipped, count; /* `skipped` is for the latter, and together they are few */
	uint32_t shown_bytes_max;
	wh_id consumer; /* the former start at this delivery */
	uint64_t number;
};

enum wh_stats_subject {
	WH_STATS_OF_QUEUE,
	WH_STATS_OF_CONSUMER,
	WH_STATS_OF_EXCHANGE,
	WH_STATS_OF_CONN,
	WH_STATS_OF_CORE,
};

/* The tail of its ANSWER is a struct wh_stats, or for the core a struct wh_lcore_stats. */
struct wh_msg_stats {
	wh_id completion, id;
	enum wh_stats_subject what;
};

/* ADD_HOST and ADD_QUEUE, whose tail is the name, and UNROUTE, which is for anything that a routing
 * table has. */
struct wh_msg_route {
	wh_id id;
	wh_id host;     /* of a queue that is added */
	bool is_hidden; /* from the default exchange */
};

/* The tail is the name. For an exchange that is there already, it changes the rules. */
struct wh_msg_exchange {
	wh_id id, host;
	bool internal;
	struct wh_exchange_args rules;
};

/* The tail is the key and then the arguments. */
struct wh_msg_bind {
	wh_id id, source, destination;
	uint32_t weight;
	uint8_t key_bytes;
};

/* How much of one lane may be in memory, and how the log is to be written. */
struct wh_msg_paging {
	size_t idle_bytes, busy_bytes; /* without and with consumers */
	size_t hoard_bytes;   /* unacknowledged in one queue, once memory is getting short */
	size_t waiting_bytes; /* for all of one shard's delayed messages and retries */
	size_t reading_bytes; /* for all that it reads ahead once `busy_bytes` is 0 */
	size_t block_bytes;
	bool reclaims; /* queues are to give up what they hold beyond their share */
	bool restored; /* every shard has its queues, so expired messages may be dead-lettered */
};

/* What the store holds of a lane at start-up. All of it is still on disk. */
struct wh_msg_restore {
	wh_id queue;
	uint64_t first_number, next_number, delivered_end;
	uint64_t count, body_bytes;
	uint8_t priority;
	bool has_deadlines;
	bool is_spool;
	uint64_t stored_bytes; /* that its live messages take in the log, roughly */
};

/* What is known of a persistent message's earlier deliveries, from its shard or from the store. */
struct wh_msg_delivery_count {
	wh_id queue;
	uint64_t number;      /* 0 to forget all of the queue's */
	uint64_t due_unix_us; /* 0 unless its retry is delayed */
	uint32_t count;       /* 0 once it is gone */
	uint8_t priority;
	bool is_suspect;
};

struct wh_msg_block {
	struct wh_block *block;
};

/* Asks for about so many bytes of messages, from this number on. */
struct wh_msg_load {
	wh_id queue;
	uint64_t subqueue_key, first_number;
	size_t bytes;
	enum {
		WH_LOAD_FOR_SUBQUEUE,
		WH_LOAD_FOR_DEFERRED, /* for their dead letters */
		WH_LOAD_FOR_TIMETABLE,
	} purpose;
};

/* LOADED, and LOAD_DONE, which gives it back. */
struct wh_msg_loaded {
	struct wh_load *load;
};

#define WH_DIRECT_BYTES (16 * WH_KIB)

/* A link is a connection from the admin role to a data core. Each side has at most one DATA, of up
 * to WH_DIRECT_BYTES, that the other has not TAKEN. */
struct wh_msg_direct {
	uint64_t link;
	enum {
		WH_DIRECT_OPEN,
		WH_DIRECT_DATA,
		WH_DIRECT_ACK,
		WH_DIRECT_CLOSE,
	} step;
};

struct wh_msg_drop_blob {
	struct wh_blob *blob;
};

/* The tail is a struct wh_account_change for each of the core's accounts that has changed. */
struct wh_msg_usage {
	uint64_t memory_bytes;    /* without the large bodies that are reserved */
	uint64_t unwritten_bytes; /* in its journal */
	struct wh_cost spent, released;
	struct wh_cost wanted; /* if that is anything, a LEASE answers */
};

struct wh_msg_budget_grant {
	struct wh_cost granted;
	struct wh_cost most; /* that the core could have now */
	struct wh_cost overdraft;
	struct wh_cost usual; /* what it keeps far beyond this, it gives back */
};

enum wh_memory_level {
	WH_MEMORY_OK,
	WH_MEMORY_ALARM,     /* the alarm is raised */
	WH_MEMORY_CRITICAL,  /* and little is kept for each connection */
	WH_MEMORY_FULL,      /* and without a store no dead letter is made */
	WH_MEMORY_EXHAUSTED, /* and all else that would take more is held back or refused */
};

enum wh_disk_level {
	WH_DISK_OK,
	WH_DISK_ALARM,     /* or failing: the alarm is raised */
	WH_DISK_EXHAUSTED, /* and no dead letter is made */
};

/* Why a virtual host's publishers are blocked. */
enum wh_block_reason {
	WH_NOT_BLOCKED,
	WH_BLOCKED_FOR_MEMORY,
	WH_BLOCKED_FOR_DISK,
	WH_BLOCKED_FOR_BYTES,
	WH_BLOCKED_FOR_RATE,
	WH_PAUSED, /* while the broker makes room: clients are not told */
};

/* As connection.blocked gives them. */
static const char *const wh_block_reason_names[] = { "",
						     "low on memory",
						     "low on disk",
						     "virtual host is over max-bytes",
						     "virtual host is over max-publish-rate",
						     "" };

/* The first that is announced, or else any pause. */
static inline enum wh_block_reason wh_block_reason_either(enum wh_block_reason one,
							  enum wh_block_reason other)
{
	return one == WH_NOT_BLOCKED || (one == WH_PAUSED && other != WH_NOT_BLOCKED) ? other : one;
}

struct wh_msg_memory_level {
	enum wh_memory_level level;
	enum wh_disk_level disk_level;
	enum wh_block_reason block_reason; /* of every virtual host */
	bool reservation_pending;          /* a large body waits for room */
	bool is_backlogged;                /* much waits for the disk, or the store is behind */
};

/* A virtual host has come, changed or gone. */
struct wh_msg_tenant {
	wh_id host;
	uint32_t number;
	enum wh_block_reason block_reason;
	bool is_limited; /* so its publishers need a quota */
	bool has_new_limits, is_gone;
};

/* A core asks with the publishes that it has left, or owes. Control answers with so many more, and
 * with the bytes that the host may now publish there. */
struct wh_msg_quota {
	wh_id host;
	uint32_t number;
	int64_t bytes, publishes;
};
