/* What the files of dataplane/conn share. Owner of every struct: the session's core. */
#pragma once

#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/method.h"
#include "dataplane/conn/conn.h"
#include "dataplane/message/publish.h"

/* A method id, a reserved word, the route and the flags. */
#define WH_PUBLISH_ROUTE_AT (WH_METHOD_ID_BYTES + 2)
#define WH_PUBLISH_BYTES_MAX (WH_PUBLISH_ROUTE_AT + WH_ROUTE_BYTES_MAX + 1)

/* The payload of an ack, a nack or a reject: a method id, a delivery tag and flags. */
#define WH_ACK_BYTES (WH_METHOD_ID_BYTES + 8 + 1)

/* While fewer bytes than this are unsent, consumers are granted credit. */
#define WH_UNSENT_BYTES_LOW (128 * WH_KIB)

/* What a session may keep of its input, whatever the others do: a jumbo frame, with room to grow.
 */
#define WH_INBOX_BYTES_SMALL (20 * WH_KIB)

/* A parked session takes this much in any case, so that its client can be seen to go away. */
#define WH_HELD_BYTES_ALWAYS (2 * WH_KIB)

/* How often those that hold more are looked at. */
#define WH_SWEEP_US (3 * WH_SECOND_US)

/* Why a session does not parse its input. */
enum wh_parking {
	WH_PARKED_FOR_CONTROL = 1 << 0,
	WH_PARKED_FOR_ROOM = 1 << 1,
	WH_PARKED_FOR_READER = 1 << 2, /* the client keeps asking, and does not read the answers */
	WH_PARKED_FOR_OUTBOX = 1 << 3,
};

/* Received bytes that could not be parsed in place: the start of a frame, or all while parked. */
struct wh_inbox {
	uint8_t *bytes;
	size_t start, end, capacity;
};

/* What a session's user may do, as far as control has told it. */
struct wh_rights {
	struct wh_idmap writable; /* the exchanges that control has allowed so far */
	struct wh_idmap keys;     /* the same for single routing keys, by their hashes */
	size_t key_bytes;         /* that those take */
	struct wh_bytes user;
	bool writes_all, checks_topics, impersonates;
};

struct wh_conn {
	struct wh_conn_table *core;
	struct wh_transport *transport;
	enum wh_conn_state phase;
	unsigned parked;
	uint32_t frame_max;
	bool heard; /* since the last heartbeat tick */

	/* Body frames are not staged. Their bytes go to the message as they arrive. */
	bool in_body_frame;
	uint32_t body_frame_left;
	struct wh_channel *body_channel; /* NULL to skip them */

	struct wh_channel *recent_channel;
	struct wh_route_host *host; /* valid while it has channels */
	struct wh_conn_tenant *tenant;
	struct wh_rights rights;
	struct wh_inbox inbox;
	struct wh_list outbox; /* publishes of which some copies are yet to be sent */
	uint64_t round;        /* in which it may do `work_left` more, in bytes of credit */
	int64_t work_left;
	uint64_t unfenced; /* shards that were published to */
	wh_id committing;  /* the channel whose tx.commit waits for the disk, or for its answer */
	unsigned fences_awaited;
	struct wh_msg *for_control; /* goes out once the fences are back */

	struct wh_list touched_link, waiting_link;
	struct wh_list confirming; /* channels with marks or confirms to send */
	struct wh_list owed;       /* consumers that are due more credit */
	size_t reply_bytes;        /* written since the client was last seen to keep up */
	size_t exempt_bytes;       /* published since it was last admitted as any other is */
	size_t uncommitted_bytes;  /* in transactions */

	size_t staged_bytes;   /* in unfinished bodies */
	size_t reserved_bytes; /* the part of that which control has reserved */
	size_t granted_bytes;  /* reserved for the body whose header is next */
	bool reserving;
	uint64_t received_bytes, received_at_sweep; /* or UINT64_MAX before its first */
	struct wh_list holder_link, newcomer_link;
	uint64_t refused_from_us; /* 0 unless input was refused since the last that was taken */
	uint64_t resends_by_us;   /* until then, a client's silence is put down to a refusal */

	struct wh_idmap channels_by_number;
	struct wh_list channels;

	struct wh_timer timer;
	uint64_t tick_us, written_at_tick, sent_at_tick;
	unsigned silent_ticks;
	bool peer_ended, broken, blocked, tell_blocked;
	bool is_deserted; /* and control has been told */
	wh_id deserted_commit;
	bool lingers; /* the client has sent connection.close, and is left to hang up first */
	wh_id id;
};

enum wh_content_state {
	WH_AWAIT_METHOD,
	WH_AWAIT_HEADER,
	WH_AWAIT_BODY,
};

/* A channel's latest basic.publish and where it leads, kept for as long as it is repeated. */
struct wh_publish {
	wh_id *targets;
	size_t target_count;
	uint64_t shards; /* of the targets */
	uint64_t routes_version;
	bool routed; /* the targets hold for a message without copies */
	bool mandatory;
	bool has_lost_targets; /* while the body arrived, to make room for other channels' */
	uint32_t method_bytes;
	wh_id only_target;
	size_t target_capacity;
	struct wh_destination *exchange; /* valid for `routes_version` */
	struct wh_channel *channel;
	struct wh_list cache_link;
	uint8_t method[WH_PUBLISH_BYTES_MAX];
};

/* A routed message, in a transaction or in its session's outbox. */
struct wh_outgoing {
	struct wh_list link;
	struct wh_channel *channel;
	struct wh_message *message;
	bool mandatory;
	size_t sent, target_count;
	uint64_t shards;
	wh_id targets[];
};

struct wh_confirms {
	uint64_t confirmed;
	uint64_t unmarked;       /* shards that were published to in this turn */
	uint64_t unfinished;     /* shards that owe a mark */
	struct wh_idmap refused; /* publishes that are to be nacked */
	struct {
		uint64_t marked, finished;
	} shards[];
};

struct wh_channel {
	struct wh_conn *conn;
	uint16_t number;
	bool failed, has_published;
	enum wh_content_state content;
	struct wh_publish *publish;
	struct wh_held_header *held;  /* while control is asked about its CC and BCC keys */
	struct wh_confirms *confirms; /* NULL unless selected */
	uint64_t published;           /* since then */
	uint64_t throttlers;          /* shards whose logs its publishes wait for */
	unsigned lagging_queues;      /* and queues that they wait for */
	uint64_t last_tag;
	struct wh_consumer *reply_consumer;

	bool transacts;
	struct wh_list uncommitted;

	/* A message whose body did not arrive together with its header. */
	struct wh_message *staged;
	uint8_t *body_at;
	size_t body_left;
	size_t staged_bytes;
	bool is_reserved;
	size_t booked_bytes; /* what its copies count as queued meanwhile */
	uint32_t booked_account;

	struct wh_list consumers;
	struct wh_list conn_link, confirming_link;
	wh_id id;
};

struct wh_consumer {
	struct wh_channel *channel;
	wh_id id;
	size_t owed_bytes;
	struct wh_list channel_link, owed_link;
	struct wh_bytes reply_address;
	uint32_t timeout_ms;
	bool no_ack;
	uint16_t prefix_bytes;
	uint8_t prefix[]; /* how its basic.deliver starts: the method id and the consumer tag */
};

static inline void wh_conn_touch(struct wh_conn *conn)
{
	wh_list_join(&conn->core->touched, &conn->touched_link);
}

/* session.c */

/* Does what the sessions that were touched have to do. */
void wh_conn_table_attend(struct wh_conn_table *conns);

/* Sends a method that has no table and no long string. */
void wh_conn_send(struct wh_conn *conn, uint16_t channel, const struct wh_method *method);

/* Counts bytes that were written in answer to the client, and parks it if too many are unread. */
void wh_conn_replied(struct wh_conn *conn, size_t bytes);

void wh_conn_unpark(struct wh_conn *conn, enum wh_parking reason);

/* fence.c */

/* Parks, waits until earlier publishes are in their queues, and hands the method to control. */
void wh_conn_forward(struct wh_conn *conn, uint16_t channel, struct wh_bytes payload);

/* The same for an error, which control answers by closing the channel or the connection. */
void wh_conn_fault(struct wh_conn *conn, uint16_t channel, struct wh_error error);
void wh_conn_lose_framing(struct wh_conn *conn, struct wh_error error);

/* Stops parsing, and sending copies. The session is freed at the end of a later turn. */
void wh_conn_end(struct wh_conn *conn, const char *reason);

/* Starts the fence, or if it has passed sends `for_control`. Returns whether that was sent. */
bool wh_conn_pass_fence(struct wh_conn *conn);

/* Tells control if the client has gone while the session waits. */
void wh_conn_report_desertion(struct wh_conn *conn);

/* heartbeat.c: one for each phase, in their order. */

void wh_conn_time_handshake(struct wh_conn *conn);
void wh_conn_time_heartbeats(struct wh_conn *conn, uint16_t interval_s);
void wh_conn_time_close(struct wh_conn *conn);
void wh_conn_time_linger(struct wh_conn *conn);

/* input.c */

void wh_conn_receive(struct wh_conn *conn, struct wh_bytes bytes);
void wh_conn_parse_inbox(struct wh_conn *conn);
void wh_conn_end_input(struct wh_conn *conn);

/* frames.c */

/* Parses until it parks or comes to an incomplete frame. Returns the bytes used. */
size_t wh_conn_parse(struct wh_conn *conn, struct wh_bytes bytes);

/* ack.c */

/* Passes on the plain acks at the start of the input, those for consecutive tags in one mail.
 * Returns their length. */
size_t wh_ack_run(const struct wh_channel *channel, struct wh_bytes input);

/* Any other ack, or a nack or a reject. `fields` follow the method id. */
void wh_ack_one(struct wh_channel *channel, uint32_t method, const uint8_t *fields);

/* channel.c */

void wh_conn_drop_channels(struct wh_conn *conn);

/* For a client that has gone while it is blocked. Control gives its deliveries to others, which
 * undoes its acks, so no transaction of its may be committed any more. */
void wh_conn_abandon_transactions(struct wh_conn *conn);

/* admit.c */

/* Whether a publish may be parsed now. If not, the session is parked until it may. */
bool wh_channel_admit_publish(struct wh_channel *channel);

/* The same for its content header, since other connections may have used up the quota meanwhile. */
bool wh_channel_admit_content(struct wh_channel *channel);

/* The same for any other method. Acks must go on whatever is short, and go only to control. */
bool wh_conn_admit_method(struct wh_conn *conn);

/* The same for one copy of a message that has been admitted. */
bool wh_conn_admit_copy(struct wh_conn *conn, struct wh_cost cost);

/* Whether no shard has asked the channel to wait. If one has, the session is parked. */
bool wh_channel_is_unthrottled(struct wh_channel *channel);

/* A step of a match takes about as long as to publish what costs so much. */
#define WH_ROUTE_STEP_COST 16

/* Lets sessions try again that wait in this list. */
void wh_conn_table_release(struct wh_list *waiting);

/* Lets those try again that wait for credit, one by one, so that each gets its turn. */
void wh_conn_table_share_credit(struct wh_conn_table *conns);

/* Tells control, and the client if it understands that. */
void wh_conn_set_blocked(struct wh_conn *conn, enum wh_block_reason why);

/* tenant.c */

void wh_conn_tenant_init(struct wh_conn_tenant *tenant, wh_id host, uint32_t number);

/* For a session that publishes no more. Its virtual host may then go before it does. */
void wh_conn_leave_tenant(struct wh_conn *conn);

/* Whether any of it is left. If not, control is asked for more. */
bool wh_tenant_has_quota(struct wh_conn_table *conns, struct wh_conn_tenant *tenant);

static inline void wh_channel_spend_quota(struct wh_channel *channel, size_t publishes,
					  size_t bytes)
{
	struct wh_conn *conn = channel->conn;

	conn->tenant->publishes_left -= (int64_t)publishes;
	conn->tenant->bytes_left -= (int64_t)bytes;
	conn->exempt_bytes += wh_list_empty(&channel->uncommitted) ? bytes : 0;
}

/* outbox.c */

/* Takes the message, which goes where `channel->publish` says. */
struct wh_outgoing *wh_outgoing_create(struct wh_channel *channel, struct wh_message *message);
void wh_outgoing_destroy(struct wh_outgoing *outgoing);

/* The same, and sends it to the queues or back to the client, at once or by way of the outbox. */
void wh_publish_send(struct wh_channel *channel, struct wh_message *message);

/* Sends as much as is admitted. The session is parked until that is all. */
void wh_conn_send_outbox(struct wh_conn *conn);

void wh_channel_clear_outbox(struct wh_channel *channel);

/* staging.c */

/* Whether there is room for the body that this header announces. If not, the session is parked. */
bool wh_channel_may_stage(struct wh_channel *channel, struct wh_bytes header);

void wh_channel_count_staged(struct wh_channel *channel, size_t bytes);
void wh_channel_uncount_staged(struct wh_channel *channel);

/* Gives back a reservation that was not used. */
void wh_conn_release_grant(struct wh_conn *conn);

/* Has the session watched while it holds much for a frame or a body that is unfinished. */
void wh_conn_note_holding(struct wh_conn *conn);

static inline bool wh_conn_awaits_resend(const struct wh_conn *conn)
{
	return conn->core->now_us < conn->resends_by_us;
}

void wh_conn_table_on_sweep(struct wh_timer *timer, uint64_t now_us);

/* rights.c */

static inline bool wh_conn_may_write(const struct wh_conn *conn,
				     const struct wh_destination *exchange)
{
	return conn->rights.writes_all ||
	       (exchange != NULL && wh_idmap_get(&conn->rights.writable, exchange->id) != NULL);
}

/* Whether control has allowed this one key on an exchange, which may be NULL. */
bool wh_conn_may_use_key(const struct wh_conn *conn, const struct wh_destination *exchange,
			 struct wh_bytes key);

/* Whether the CC and BCC keys of a content header are allowed. If that is for control to say, the
 * session parks, and takes the header in again once they all are. */
bool wh_channel_may_copy(struct wh_channel *channel, struct wh_bytes header,
			 const struct wh_properties *properties);
void wh_channel_drop_held_header(struct wh_channel *channel);

/* Goes on with the basic.publish that control has allowed. */
void wh_channel_may_publish(struct wh_channel *channel, struct wh_bytes answer);

void wh_conn_forget_rights(struct wh_conn *conn);

/* target.c */

/* Closes the channel for a publish to an exchange that is not there. */
void wh_target_refuse_missing(struct wh_channel *channel, struct wh_bytes exchange);

/* That of the channel's latest publish, or NULL if it has gone. */
struct wh_destination *wh_target_exchange(const struct wh_channel *channel);

/* Counts the channel's latest publishes at their exchange. */
void wh_target_meter(const struct wh_channel *channel, uint64_t count);

/* Decodes a basic.publish into `channel->publish`. Returns false if it has left that to control. */
bool wh_target_read_method(struct wh_channel *channel, struct wh_bytes payload);
void wh_target_route(struct wh_channel *channel, const struct wh_properties *properties);

/* Routes a message anew whose targets were forgotten while its body arrived. */
void wh_target_recover(struct wh_channel *channel, const struct wh_message *message);
void wh_target_forget(struct wh_channel *channel);

static inline struct wh_bytes wh_publish_route(const struct wh_publish *publish)
{
	return wh_bytes_of(publish->method + WH_PUBLISH_ROUTE_AT,
			   publish->method_bytes - WH_PUBLISH_ROUTE_AT - 1);
}

/* vet.c */

static inline bool wh_properties_need_vetting(const struct wh_properties *properties)
{
	return properties->has_copies || properties->is_deep ||
	       (properties->flags & (wh_bit(WH_PROPERTY_EXPIRATION) | wh_bit(WH_PROPERTY_USER_ID) |
				     wh_bit(WH_PROPERTY_REPLY_TO))) != 0;
}

/* Faults and returns false if the client may not send them. */
bool wh_properties_vet(struct wh_channel *channel, const struct wh_properties *properties);

/* Hides BCC and fills in the address for direct replies. Returns memory to free, or NULL. */
uint8_t *wh_properties_rewrite(struct wh_channel *channel, const struct wh_properties *properties,
			       struct wh_bytes *rewritten);

/* transaction.c */

/* Takes the message, which goes where `channel->publish` says. */
void wh_transaction_add(struct wh_channel *channel, struct wh_message *message);
void wh_transaction_end(struct wh_channel *channel, bool commit);

/* publish.c */

/* Counts publishes whose copies have all been sent, to these shards. */
void wh_channel_count_published(struct wh_channel *channel, uint64_t shards, size_t count);

/* Publishes the whole, small messages at the start of the input, and returns their length. */
size_t wh_publish_run(struct wh_channel *channel, struct wh_bytes input);

/* Any other message comes a frame at a time. */
void wh_publish_method(struct wh_channel *channel, struct wh_bytes payload);
void wh_publish_header(struct wh_channel *channel, struct wh_bytes payload);
void wh_publish_body(struct wh_channel *channel, struct wh_bytes bytes);
void wh_publish_finish(struct wh_channel *channel);
void wh_publish_abandon(struct wh_channel *channel);

/* confirm.c */

/* Notes that the channel's next publishes went to the shards in this mask. */
static inline void wh_confirms_add(struct wh_channel *channel, uint64_t shards)
{
	struct wh_confirms *confirms = channel->confirms;

	WH_FOR_EACH_BIT(shard, shards & ~confirms->unfinished)
		confirms->shards[shard].finished = channel->published;
	confirms->unfinished |= shards;
	confirms->unmarked |= shards;
	wh_list_join(&channel->conn->confirming, &channel->confirming_link);
}

void wh_confirms_forget(struct wh_channel *channel);
void wh_confirms_select(struct wh_channel *channel);
void wh_conn_send_confirms(struct wh_conn *conn);

/* deliver.c */

/* Writes a message's header and body frames, and takes its reference to a blob. */
void wh_channel_write_content(struct wh_channel *channel, const struct wh_message *message);

void wh_conn_grant_credit(struct wh_conn *conn);

/* Has each consumer give back all the credit that it can, since shards now allow it little. */
void wh_conn_table_return_credit(struct wh_conn_table *conns);

/* consumer.c */

void wh_channel_cancel_tag(struct wh_channel *channel, struct wh_bytes tag);
void wh_consumer_forget(struct wh_consumer *consumer);
