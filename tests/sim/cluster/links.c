/* A model of the links between the nodes. A dead process refuses and resets them, and a machine
 * that is off, paused or cut off is silent. */
#include "tests/sim/cluster/cluster.h"

#define ENDS_MAX (2 * NODES * WH_LINKS_MAX)
#define BUFFER_BYTES (8 * WH_MIB)
#define RETRANSMIT_US (200 * MS)

/* One end of a link, with the bytes that it has sent. */
struct wh_link {
	struct node *node, *target;
	struct wh_link *peer; /* NULL until it is open, and once that end has vanished */
	enum wh_link_state state;
	bool is_used, is_accepted, is_closed, is_peer_closed;
	uint64_t due_us; /* of the next arrival at the other end */
	size_t room;
	size_t read, arrived, flushed, sent; /* offsets in the buffer */
	uint8_t *buffer;
};

static struct wh_link ends[ENDS_MAX];
static unsigned end_count;
static bool has_news[NODES];
static uint64_t next_us;

#define FOR_EACH_END(it) for (struct wh_link * (it) = ends; (it) < ends + end_count; (it)++)

static struct node *node_of(struct wh_links *links)
{
	return WH_CONTAINER_OF(links, struct node, links);
}

static void tell(struct node *node)
{
	has_news[node->index] = true;
	node_wake_control(node);
}

static void schedule(struct wh_link *end, uint64_t delay_us)
{
	if (end->due_us == WH_NEVER)
		end->due_us = run.now_us + delay_us + draw_magnitude(plan.link_latency_bits);
	next_us = WH_MIN(next_us, end->due_us);
}

/* Returns NULL if the node has too many links. */
static struct wh_link *add_end(struct node *node, struct node *target)
{
	struct wh_link *unused = ends + end_count;
	unsigned count = 0;

	FOR_EACH_END(end) {
		count += end->is_used && !end->is_closed && end->node == node;
		if (!end->is_used)
			unused = end;
	}
	if (count == WH_LINKS_MAX || unused == ends + ENDS_MAX)
		return NULL;
	end_count += unused == ends + end_count;
	*unused = (struct wh_link){ node,
				    target,
				    .is_used = true,
				    .due_us = WH_NEVER,
				    .room = WH_LINK_ROOM_BYTES,
				    .buffer = unused->buffer ?: reserve(BUFFER_BYTES) };
	return unused;
}

static void remove_end(struct wh_link *end)
{
	if (end->peer != NULL)
		end->peer->peer = NULL;
	end->is_used = false;
	end->due_us = WH_NEVER;
	while (end_count > 0 && !ends[end_count - 1].is_used)
		end_count--;
}

static bool poll_links(struct wh_links *links)
{
	bool had_news = has_news[node_of(links)->index];

	has_news[node_of(links)->index] = false;
	return had_news;
}

static struct wh_link *connect_link(struct wh_links *links, const char *address)
{
	struct wh_link *end = add_end(node_of(links), &nodes[address[0] - 'a']);

	if (end != NULL) {
		end->is_accepted = true;
		schedule(end, 0);
	}
	return end;
}

static struct wh_link *accept_link(struct wh_links *links)
{
	FOR_EACH_END(end) {
		if (end->is_used && !end->is_accepted && end->node == node_of(links)) {
			end->is_accepted = true;
			return end;
		}
	}
	return NULL;
}

/* The end stays until the other has learned of the close, and has read what came before it. */
static void close_link(struct wh_link *end)
{
	struct wh_link *peer = end->peer;

	end->is_closed = end->is_accepted = true;
	if (peer == NULL || peer->is_closed) {
		remove_end(end);
		if (peer != NULL)
			remove_end(peer);
		return;
	}
	end->flushed = end->sent = chance(80) ? end->sent : end->arrived;
	schedule(end, 0);
}

static enum wh_link_state link_state(const struct wh_link *end)
{
	bool has_input = end->peer != NULL && end->peer->read < end->peer->arrived;

	return end->is_peer_closed && !has_input ? WH_LINK_BROKEN : end->state;
}

static const char *link_error(const struct wh_link *end)
{
	return end->state == WH_LINK_REFUSED ? "Connection refused" : "Connection reset by peer";
}

static size_t receive(struct wh_link *end, void *buffer, size_t bytes)
{
	struct wh_link *peer = end->peer;

	if (peer == NULL || peer->read == peer->arrived)
		return 0;
	bytes = WH_MIN(bytes, peer->arrived - peer->read);
	memcpy(buffer, peer->buffer + peer->read, bytes);
	peer->read += bytes;
	if (peer->read == peer->sent)
		peer->read = peer->arrived = peer->flushed = peer->sent = 0;
	return bytes;
}

static size_t room(const struct wh_link *end)
{
	return link_state(end) == WH_LINK_OPEN ? end->room : 0;
}

static void send_bytes(struct wh_link *end, struct wh_bytes bytes)
{
	EXPECT(bytes.size <= room(end) && end->sent + bytes.size <= BUFFER_BYTES,
	       "%s sends more than a link has room for", end->node->name);
	wh_copy(end->buffer + end->sent, bytes);
	end->sent += bytes.size;
	end->room -= bytes.size;
}

static void flush(struct wh_links *links)
{
	FOR_EACH_END(end) {
		if (!end->is_used || end->node != node_of(links) || end->flushed == end->sent)
			continue;
		end->flushed = end->sent;
		if (chance(plan.narrowing))
			end->room = WH_MIN(end->room, draw_magnitude(16));
		schedule(end, 0);
	}
}

void links_reset(void)
{
	static const struct wh_links_ops ops = { poll_links, connect_link, accept_link, close_link,
						 link_state, link_error,   receive,     room,
						 send_bytes, flush };

	end_count = 0;
	next_us = WH_NEVER;
	FOR_EACH_NODE(node) {
		node->links.ops = &ops;
		has_news[node->index] = false;
	}
}

void links_drop(const struct node *node)
{
	FOR_EACH_END(end) {
		if (!end->is_used || end->node != node)
			continue;
		if (!node->has_power && (end->peer == NULL || !end->peer->is_closed))
			remove_end(end);
		else if (!end->is_closed)
			close_link(end);
	}
}

static bool can_reach(const struct node *from, const struct node *to)
{
	return to->has_power && run.now_us >= from->cut_until_us[to->index];
}

/* The handshake needs both directions, and a process that runs. */
static void open_link(struct wh_link *end)
{
	struct node *target = end->target;

	if (!can_reach(end->node, target) || !can_reach(target, end->node) ||
	    run.now_us < target->paused_until_us) {
		schedule(end, RETRANSMIT_US);
		return;
	}
	tell(end->node);
	end->peer = target->is_running ? add_end(target, end->node) : NULL;
	if (end->peer == NULL) {
		end->state = target->is_running ? WH_LINK_BROKEN : WH_LINK_REFUSED;
		return;
	}
	end->peer->peer = end;
	end->state = end->peer->state = WH_LINK_OPEN;
	tell(target);
}

static void deliver(struct wh_link *end)
{
	size_t left = end->flushed - end->arrived;

	if (!can_reach(end->node, end->target)) {
		schedule(end, RETRANSMIT_US);
		return;
	}
	if (end->peer == NULL && end->is_closed) {
		remove_end(end);
		return;
	}
	if (end->peer == NULL) {
		reach(PATH_HALF_OPEN);
		end->state = WH_LINK_BROKEN;
		tell(end->node);
		return;
	}
	end->arrived += chance(plan.splitting) ? draw(left + 1) : left;
	if (!end->peer->is_closed)
		tell(end->target);
	if (end->arrived < end->flushed) {
		schedule(end, 0);
		return;
	}
	end->peer->is_peer_closed = end->is_closed;
	/* The sender is woken only if it may have been waiting, which keeps the run short. */
	if (end->room < WH_LINK_ROOM_BYTES / 2 && !end->is_closed)
		tell(end->node);
	end->room = WH_LINK_ROOM_BYTES;
}

uint64_t links_due_us(void)
{
	return next_us;
}

void links_step(void)
{
	next_us = WH_NEVER;
	FOR_EACH_END(end) {
		if (end->due_us <= run.now_us) {
			end->due_us = WH_NEVER;
			(end->state == WH_LINK_CONNECTING ? open_link : deliver)(end);
		}
		next_us = WH_MIN(next_us, end->due_us);
	}
}
