/* Caches write permissions. They are patterns, which a data core does not match. A connection
 * asks at its first publish to each exchange, and keeps the answer until the permissions change.
 * Where a topic permission applies, an answer is valid for only one routing key. */
#include "dataplane/amqp/table.h"
#include "dataplane/conn/private.h"

/* A cache that reaches its limit is emptied, and the connection asks again. */
#define WRITABLE_MAX 4096
#define KEY_BYTES_MAX (256 * WH_KIB)

/* Owner: its connection. */
struct allowed_key {
	wh_id exchange;
	uint8_t size;
	uint8_t data[];
};

/* The CC and BCC keys of a content header that have not been checked yet. */
struct key_lists {
	struct wh_reader lists[2];
};

/* Owner: its channel. */
struct wh_conn_held_header {
	struct key_lists key_lists;
	size_t size;
	uint8_t payload[];
};

static uint64_t hash_of(const struct wh_conn *conn, wh_id exchange, struct wh_bytes key)
{
	/* An idmap cannot hold the key 0. */
	return wh_hash(conn->table->routes->secret + exchange, key) | 1;
}

bool wh_conn_may_use_key(const struct wh_conn *conn, const struct wh_destination *exchange,
			 struct wh_bytes key)
{
	if (exchange == NULL || conn->permissions.keys.count == 0)
		return false;

	const struct allowed_key *allowed =
		wh_idmap_get(&conn->permissions.keys, hash_of(conn, exchange->id, key));

	return allowed != NULL && allowed->exchange == exchange->id &&
	       wh_bytes_equal(key, wh_bytes_of(allowed->data, allowed->size));
}

static void forget_keys(struct wh_conn *conn)
{
	WH_IDMAP_FOR_EACH(slot, &conn->permissions.keys)
		wh_heap_free(conn->table->heap, slot->value);
	wh_idmap_clear(&conn->permissions.keys, conn->table->heap);
	conn->permissions.key_bytes = 0;
}

static void allow_key(struct wh_conn *conn, wh_id exchange, struct wh_bytes key)
{
	struct wh_heap *heap = conn->table->heap;
	struct wh_conn_permissions *permissions = &conn->permissions;
	struct allowed_key *allowed = wh_heap_alloc(heap, sizeof(*allowed) + key.size);
	/* The map may be half empty. */
	size_t bytes = sizeof(*allowed) + key.size + 2 * sizeof(struct wh_idmap_slot);
	uint64_t hash = hash_of(conn, exchange, key);

	*allowed = (struct allowed_key){ exchange, (uint8_t)key.size };
	wh_copy(allowed->data, key);
	if (permissions->key_bytes + bytes > KEY_BYTES_MAX ||
	    wh_idmap_get(&permissions->keys, hash) != NULL)
		forget_keys(conn);
	wh_idmap_put(&permissions->keys, heap, hash, allowed);
	permissions->key_bytes += bytes;
}

static void allow_exchange(struct wh_conn *conn, wh_id exchange)
{
	if (conn->permissions.writable.count == WRITABLE_MAX)
		wh_idmap_clear(&conn->permissions.writable, conn->table->heap);
	wh_idmap_put(&conn->permissions.writable, conn->table->heap, exchange, conn);
}

void wh_conn_free_permissions(struct wh_conn *conn)
{
	forget_keys(conn);
	wh_idmap_clear(&conn->permissions.writable, conn->table->heap);
	wh_heap_free(conn->table->heap, (void *)conn->permissions.user.data);
}

void wh_conn_on_permissions(struct wh_conn_table *conns, const struct wh_msg_permissions *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);
	struct wh_bytes user = WH_MSG_TAIL(msg);

	if (conn == NULL)
		return;

	uint8_t *name = wh_heap_alloc(conns->heap, user.size);

	/* Invalidate the route caches, since a publish that hits one skips the permission check. */
	if (conn->vhost != NULL)
		conns->routes->version++;
	wh_conn_free_permissions(conn);
	wh_copy(name, user);
	conn->vhost = wh_idmap_get(&conns->routes->vhosts, msg->vhost);
	if (conn->vhost != NULL && conn->state <= WH_CONN_OPEN)
		conn->tenant = wh_idmap_get(&conns->tenants, msg->vhost);
	conn->permissions = (struct wh_conn_permissions){ .user = wh_bytes_of(name, user.size),
							  .writes_all = msg->writes_all,
							  .checks_topics = msg->checks_topics,
							  .impersonates = msg->impersonates };
}

static struct key_lists key_lists_of(const struct wh_properties *properties)
{
	struct wh_bytes headers = wh_property(properties, WH_PROPERTY_HEADERS);

	return (struct key_lists){ { wh_reader_of(wh_table_find(headers, "CC").bytes),
				     wh_reader_of(wh_table_find(headers, "BCC").bytes) } };
}

/* Finds and consumes the next key that is not known to be allowed. Returns false if there is none.
 * Like routing, it skips values that cannot be keys. */
static bool next_unknown(const struct wh_conn_channel *channel, struct key_lists *key_lists,
			 struct wh_bytes *key)
{
	const struct wh_destination *exchange = wh_conn_route_exchange(channel);

	if (exchange == NULL || wh_conn_may_write(channel->conn, exchange))
		return false;
	for (size_t at = 0; at < WH_COUNT_OF(key_lists->lists); at++) {
		while (key_lists->lists[at].left.size > 0) {
			struct wh_value value = wh_read_value(&key_lists->lists[at]);

			*key = value.bytes;
			if (value.kind == WH_VALUE_STRING && key->size <= WH_SHORTSTR_MAX &&
			    !wh_conn_may_use_key(channel->conn, exchange, *key))
				return true;
		}
	}
	return false;
}

/* Forwards a basic.publish with that key. One key at a time cannot stall the control core. */
static void ask_control_about(struct wh_conn_channel *channel, struct wh_bytes key)
{
	uint8_t buffer[WH_PUBLISH_BYTES_MAX];
	struct wh_writer method = wh_writer_of(buffer, sizeof(buffer));

	wh_write_bytes(&method, wh_bytes_of(channel->cache->method, WH_PUBLISH_ROUTE_AT));
	wh_write_shortstr(&method, wh_conn_route_exchange(channel)->named.name);
	wh_write_shortstr(&method, key);
	wh_write_number(&method, 0, 1);
	wh_conn_send_to_control(channel->conn, channel->number, wh_written(&method));
}

/* Asks about the next key of the held header or, after the last, handles the header again. */
static void continue_held(struct wh_conn_channel *channel)
{
	struct wh_conn_held_header *held = channel->held;
	struct wh_bytes key;

	if (next_unknown(channel, &held->key_lists, &key)) {
		ask_control_about(channel, key);
		return;
	}
	wh_conn_replay_header(channel, wh_bytes_of(held->payload, held->size));
}

bool wh_conn_channel_authorize_cc(struct wh_conn_channel *channel, struct wh_bytes header,
				  const struct wh_properties *properties)
{
	if (channel->held != NULL) {
		wh_conn_channel_drop_header(channel);
		return true;
	}
	if (!channel->conn->permissions.checks_topics || !properties->has_cc)
		return true;

	struct key_lists key_lists = key_lists_of(properties);
	struct wh_bytes key;

	if (!next_unknown(channel, &key_lists, &key))
		return true;

	struct wh_conn_held_header *held =
		wh_heap_alloc(channel->conn->table->heap, sizeof(*held) + header.size);

	wh_copy(held->payload, header);
	held->size = header.size;

	struct wh_properties kept = wh_properties_trusted(
		wh_bytes_from(wh_bytes_of(held->payload, held->size), WH_CONTENT_HEAD_BYTES));

	held->key_lists = key_lists_of(&kept);
	channel->held = held;
	next_unknown(channel, &held->key_lists, &key);
	ask_control_about(channel, key);
	return false;
}

void wh_conn_channel_drop_header(struct wh_conn_channel *channel)
{
	wh_heap_free(channel->conn->table->heap, channel->held);
	channel->held = NULL;
}

/* The answer is the basic.publish, and then a byte that is 1 if only its routing key is allowed. */
void wh_conn_channel_on_authorized(struct wh_conn_channel *channel, struct wh_bytes answer)
{
	struct wh_conn *conn = channel->conn;
	struct wh_bytes payload = wh_bytes_of(answer.data, answer.size - 1);
	struct wh_reader route = wh_reader_of(wh_bytes_from(payload, WH_PUBLISH_ROUTE_AT));
	struct wh_bytes name = wh_read_shortstr(&route), key = wh_read_shortstr(&route);

	if (channel->failed || (conn->state != WH_CONN_OPEN && conn->state != WH_CONN_STOPPING))
		return;

	struct wh_destination *exchange = wh_destination_named(&conn->vhost->exchanges, name);

	if (exchange == NULL) {
		wh_conn_raise_no_exchange(channel, name);
		return;
	}
	if (answer.data[payload.size] != 0)
		allow_key(conn, exchange->id, key);
	else
		allow_exchange(conn, exchange->id);
	if (channel->held != NULL)
		continue_held(channel);
	else
		wh_conn_publish_method(channel, payload);
}
