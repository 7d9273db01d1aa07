/* Links in memory, and the nodes at their far ends. */
#include <err.h>
#include <stdlib.h>

#include "tests/unit/replica/node.h"

static bool has_news;

void link_join(struct wh_link *one, struct wh_link *other)
{
	one->state = other->state = WH_LINK_OPEN;
	one->read_bytes = one->written_bytes = other->read_bytes = other->written_bytes = 0;
	one->other = other;
	other->other = one;
}

static void open_link(struct remote *remote)
{
	struct wh_heap *heap = remote->conn.heap;

	wh_heap_free(heap, remote->conn.frame);
	memset(&remote->awaits_accept, 0, sizeof(*remote) - offsetof(struct remote, awaits_accept));
	remote->conn = (struct wh_repl_conn){ &links, &remote->own_end, heap };
	link_join(&remote->own_end, &remote->nodes_end);
	has_news = true;
}

bool remote_is_linked(const struct remote *remote)
{
	return remote->nodes_end.other != NULL;
}

static bool poll_links(struct wh_links *self)
{
	bool had_news = has_news;

	(void)self;
	has_news = false;
	return had_news;
}

static struct wh_link *connect_link(struct wh_links *self, const char *address)
{
	(void)self;
	(void)address;
	if (!node.takes_link || remote_is_linked(node.remotes))
		return NULL;
	node.takes_link = false;
	open_link(node.remotes);
	return &node.remotes->nodes_end;
}

static struct wh_link *accept_link(struct wh_links *self)
{
	(void)self;
	for (size_t at = 0; at < WH_COUNT_OF(node.remotes); at++) {
		if (node.remotes[at].awaits_accept) {
			node.remotes[at].awaits_accept = false;
			return &node.remotes[at].nodes_end;
		}
	}
	return NULL;
}

static void close_link(struct wh_link *link)
{
	link->state = link->other->state = WH_LINK_BROKEN;
	link->other = NULL;
}

static enum wh_link_state state_of(const struct wh_link *link)
{
	return link->read_bytes < link->written_bytes ? WH_LINK_OPEN : link->state;
}

static const char *error_of(const struct wh_link *link)
{
	(void)link;
	return "Connection reset by peer";
}

static size_t receive(struct wh_link *link, void *buffer, size_t bytes)
{
	bytes = WH_MIN(bytes, link->written_bytes - link->read_bytes);
	memcpy(buffer, link->input + link->read_bytes, bytes);
	link->read_bytes += bytes;
	has_news |= bytes > 0;
	if (link->read_bytes == link->written_bytes)
		link->read_bytes = link->written_bytes = 0;
	return bytes;
}

static size_t room_of(const struct wh_link *link)
{
	return link->state == WH_LINK_OPEN ? WH_LINK_ROOM_BYTES - link->other->written_bytes : 0;
}

static void send_bytes(struct wh_link *link, struct wh_bytes bytes)
{
	if (link->state != WH_LINK_OPEN)
		return;
	if (bytes.size > room_of(link)) {
		warnx("a link has no room for %zu bytes", bytes.size);
		abort();
	}
	wh_copy(link->other->input + link->other->written_bytes, bytes);
	link->other->written_bytes += bytes.size;
	has_news = true;
}

static void flush(struct wh_links *self)
{
	(void)self;
}

static const struct wh_links_ops ops = { poll_links, connect_link, accept_link, close_link,
					 state_of,   error_of,     receive,     room_of,
					 send_bytes, flush };

struct wh_links links = { &ops };

void remotes_reset(struct wh_heap *heap)
{
	for (size_t at = 0; at < WH_COUNT_OF(node.remotes); at++) {
		struct remote *remote = &node.remotes[at];

		remote->conn = (struct wh_repl_conn){ .heap = heap };
		open_link(remote);
		close_link(&remote->nodes_end);
	}
}

static void take_frame(struct remote *remote, const struct wh_repl_frame *frame)
{
	const struct wh_repl_head *head = &frame->head;
	const struct wh_flow_change *changes = frame->payload;

	remote->counts[head->type]++;
	remote->heads[head->type] = *head;
	if (head->type >= WH_REPL_JOIN && head->type <= WH_REPL_REMOVE)
		remote->taken_bytes[wh_repl_lane_of(head)] += wh_repl_frame_bytes(head);
	for (size_t at = 0; head->type == WH_REPL_FLOWS && at < head->bytes / sizeof(*changes);
	     at++)
		remote->flow_events[changes[at].event]++;
	if (head->type == WH_REPL_HELLO)
		memcpy(&remote->hello, frame->payload, sizeof(remote->hello));
	else if (head->type == WH_REPL_REPORT)
		memcpy(&remote->report, frame->payload, sizeof(remote->report));
	else if (head->type == WH_REPL_CHECKPOINT)
		remote->checkpoint_bytes_max = WH_MAX(remote->checkpoint_bytes_max, head->bytes);
}

void remotes_receive(void)
{
	for (size_t at = 0; at < WH_COUNT_OF(node.remotes); at++) {
		struct wh_repl_conn *conn = &node.remotes[at].conn;

		for (struct wh_repl_frame *frame; (frame = wh_repl_receive(conn)) != NULL;) {
			take_frame(&node.remotes[at], frame);
			wh_heap_free(conn->heap, frame);
		}
		if (conn->fault != NULL) {
			warnx("the node is at fault: %s, of type %u", conn->fault, conn->head.type);
			abort();
		}
	}
}

void remote_connect(struct remote *remote)
{
	if (remote_is_linked(remote))
		return;
	open_link(remote);
	remote->awaits_accept = true;
}

void remote_hang_up(struct remote *remote)
{
	remote->own_end.state = remote->nodes_end.state = WH_LINK_BROKEN;
	has_news = true;
}

void remote_send(struct remote *remote, struct wh_repl_head head, struct wh_bytes payload)
{
	head.bytes = (uint32_t)payload.size;
	send_bytes(&remote->own_end, wh_bytes_of(&head, sizeof(head)));
	send_bytes(&remote->own_end, payload);
}
