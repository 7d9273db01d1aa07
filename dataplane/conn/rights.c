/* Permissions are patterns, which only control matches. A session asks it about each exchange at
 * the first publish, and remembers the answer until the permissions change. Where a topic
 * permission applies, an answer holds for one routing key. */
#include "dataplane/amqp/table.h"
#include "dataplane/conn/private.h"

/* A session that reaches either of these forgets all of that kind, and asks anew. */
#define WRITABLE_MAX 4096
#define KEY_BYTES_MAX (256 * WH_KIB)

/* Owner: its session. */
struct allowed_key {
	wh_id exchange;
	uint8_t size;
	uint8_t data[];
};

/* The CC and BCC keys of a content header that are yet to be looked at. Owner: whoever holds it. */
struct copies {
	struct wh_reader lists[2];
};

/* Owner: its channel. */
struct wh_held_header {
	struct copies copies;
	size_t size;
	uint8_t payload[];
};

static uint64_t hash_of(const struct wh_conn *conn, wh_id exchange, struct wh_bytes key)
{
	/* A map has no key 0. */
	return wh_hash(conn->core->routes->secret + exchange, key) | 1;
}

bool wh_conn_may_use_key(const struct wh_conn *conn, const struct wh_destination *exchange,
			 struct wh_bytes key)
{
	if (exchange == NULL || conn->rights.keys.count == 0)
		return false;

	const struct allowed_key *allowed =
		wh_idmap_get(&conn->rights.keys, hash_of(conn, exchange->id, key));

	return allowed != NULL && allowed->exchange == exchange->id &&
	       wh_bytes_equal(key, wh_bytes_of(allowed->data, allowed->size));
}

static void forget_keys(struct wh_conn *conn)
{
	WH_IDMAP_FOR_EACH(slot, &conn->rights.keys)
		wh_heap_free(conn->core->heap, slot->value);
	wh_idmap_clear(&conn->rights.keys, conn->core->heap);
	conn->rights.key_bytes = 0;
}

static void allow_key(struct wh_conn *conn, wh_id exchange, struct wh_bytes key)
{
	struct wh_heap *heap = conn->core->heap;
	struct wh_rights *rights = &conn->rights;
	struct allowed_key *allowed = wh_heap_alloc(heap, sizeof(*allowed) + key.size);
	/* The map may be half empty. */
	size_t bytes = sizeof(*allowed) + key.size + 2 * sizeof(struct wh_idmap_slot);
	uint64_t hash = hash_of(conn, exchange, key);

	*allowed = (struct allowed_key){ exchange, (uint8_t)key.size };
	wh_copy(allowed->data, key);
	if (rights->key_bytes + bytes > KEY_BYTES_MAX || wh_idmap_get(&rights->keys, hash) != NULL)
		forget_keys(conn);
	wh_idmap_put(&rights->keys, heap, hash, allowed);
	rights->key_bytes += bytes;
}

static void allow_exchange(struct wh_conn *conn, wh_id exchange)
{
	if (conn->rights.writable.count == WRITABLE_MAX)
		wh_idmap_clear(&conn->rights.writable, conn->core->heap);
	wh_idmap_put(&conn->rights.writable, conn->core->heap, exchange, conn);
}

void wh_conn_forget_rights(struct wh_conn *conn)
{
	forget_keys(conn);
	wh_idmap_clear(&conn->rights.writable, conn->core->heap);
	wh_heap_free(conn->core->heap, (void *)conn->rights.user.data);
}

void wh_conn_on_permissions(struct wh_conn_table *conns, const struct wh_msg_permissions *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);
	struct wh_bytes user = WH_MSG_TAIL(msg);

	if (conn == NULL)
		return;

	uint8_t *name = wh_heap_alloc(conns->heap, user.size);

	/* A publish that repeats the one before is not looked at otherwise. */
	if (conn->host != NULL)
		conns->routes->version++;
	wh_conn_forget_rights(conn);
	wh_copy(name, user);
	conn->host = wh_idmap_get(&conns->routes->hosts, msg->host);
	if (conn->host != NULL && conn->phase <= WH_CONN_OPEN)
		conn->tenant = wh_idmap_get(&conns->tenants, msg->host);
	conn->rights = (struct wh_rights){ .user = wh_bytes_of(name, user.size),
					   .writes_all = msg->writes_all,
					   .checks_topics = msg->checks_topics,
					   .impersonates = msg->impersonates };
}

static struct copies copies_of(const struct wh_properties *properties)
{
	struct wh_bytes headers = wh_property(properties, WH_PROPERTY_HEADERS);

	return (struct copies){ { wh_reader_of(wh_table_find(headers, "CC").bytes),
				  wh_reader_of(wh_table_find(headers, "BCC").bytes) } };
}

/* Moves past the next key that is not known to be allowed. False if there is none. Like routing,
 * it passes over what cannot be a key. */
static bool next_unknown(const struct wh_channel *channel, struct copies *copies,
			 struct wh_bytes *key)
{
	const struct wh_destination *exchange = wh_target_exchange(channel);

	if (exchange == NULL || wh_conn_may_write(channel->conn, exchange))
		return false;
	for (size_t at = 0; at < WH_COUNT_OF(copies->lists); at++) {
		while (copies->lists[at].left.size > 0) {
			struct wh_value value = wh_read_value(&copies->lists[at]);

			*key = value.bytes;
			if (value.kind == WH_VALUE_STRING && key->size <= WH_SHORTSTR_MAX &&
			    !wh_conn_may_use_key(channel->conn, exchange, *key))
				return true;
		}
	}
	return false;
}

/* Control is asked as for a publish with that key. One key at a time cannot stall it. */
static void ask_about(struct wh_channel *channel, struct wh_bytes key)
{
	uint8_t buffer[WH_PUBLISH_BYTES_MAX];
	struct wh_writer method = wh_writer_of(buffer, sizeof(buffer));

	wh_write_bytes(&method, wh_bytes_of(channel->publish->method, WH_PUBLISH_ROUTE_AT));
	wh_write_shortstr(&method, wh_target_exchange(channel)->named.name);
	wh_write_shortstr(&method, key);
	wh_write_number(&method, 0, 1);
	wh_conn_forward(channel->conn, channel->number, wh_written(&method));
}

/* Asks about the next key of the held header, or after the last takes the header in. */
static void continue_held(struct wh_channel *channel)
{
	struct wh_held_header *held = channel->held;
	struct wh_bytes key;

	if (next_unknown(channel, &held->copies, &key)) {
		ask_about(channel, key);
		return;
	}
	wh_publish_header(channel, wh_bytes_of(held->payload, held->size));
	wh_channel_drop_held_header(channel);
}

bool wh_channel_may_copy(struct wh_channel *channel, struct wh_bytes header,
			 const struct wh_properties *properties)
{
	if (!channel->conn->rights.checks_topics || !properties->has_copies ||
	    channel->held != NULL)
		return true;

	struct copies copies = copies_of(properties);
	struct wh_bytes key;

	if (!next_unknown(channel, &copies, &key))
		return true;

	struct wh_held_header *held =
		wh_heap_alloc(channel->conn->core->heap, sizeof(*held) + header.size);

	wh_copy(held->payload, header);
	held->size = header.size;

	struct wh_properties kept = wh_properties_trusted(
		wh_bytes_from(wh_bytes_of(held->payload, held->size), WH_CONTENT_HEAD_BYTES));

	held->copies = copies_of(&kept);
	channel->held = held;
	next_unknown(channel, &held->copies, &key);
	ask_about(channel, key);
	return false;
}

void wh_channel_drop_held_header(struct wh_channel *channel)
{
	wh_heap_free(channel->conn->core->heap, channel->held);
	channel->held = NULL;
}

/* The answer is the method, and a byte that is 1 if it holds for that routing key alone. */
void wh_channel_may_publish(struct wh_channel *channel, struct wh_bytes answer)
{
	struct wh_conn *conn = channel->conn;
	struct wh_bytes payload = wh_bytes_of(answer.data, answer.size - 1);
	struct wh_reader route = wh_reader_of(wh_bytes_from(payload, WH_PUBLISH_ROUTE_AT));
	struct wh_bytes name = wh_read_shortstr(&route), key = wh_read_shortstr(&route);

	if (conn->phase != WH_CONN_OPEN)
		return;

	struct wh_destination *exchange = wh_destination_named(&conn->host->exchanges, name);

	wh_conn_unpark(conn, WH_PARKED_FOR_CONTROL);
	if (exchange == NULL) {
		wh_target_refuse_missing(channel, name);
		return;
	}
	if (answer.data[payload.size] != 0)
		allow_key(conn, exchange->id, key);
	else
		allow_exchange(conn, exchange->id);
	if (channel->held != NULL)
		continue_held(channel);
	else
		wh_publish_method(channel, payload);
}
