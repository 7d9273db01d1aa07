/* Keeps the sets of open and stale flows, and sends the primary's to its standbys. */
#include "control/replica/private.h"
#include "dataplane/net/flow.h"

/* A peer gets one small frame in this time, so a write finds little ahead of it on the link. */
#define SEND_INTERVAL_US (2 * WH_MILLISECOND_US)

/* A peer that falls behind by this, and a quarter of the flows, gets the whole set again. */
#define BACKLOG_CHANGES 4096

/* This is longer than the stack's rounds of tickle ACKs take for 65,536 flows. */
#define STALE_US (60 * WH_SECOND_US)

/* Clients choose their ports, so the key is a secret permutation of the id. */
static uint64_t key_of(const struct wh_replica *replica, uint64_t flow)
{
	return flow * (replica->settings.store.random | 1);
}

static void add(struct wh_replica *replica, struct wh_idmap *set, uint64_t flow)
{
	if (set->count < WH_FLOWS_MAX)
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is never used as a pointer */
		wh_idmap_put(set, replica->heap, key_of(replica, flow), (void *)(uintptr_t)flow);
}

void wh_flows_begin(struct wh_replica *replica)
{
	struct wh_flows *self = &replica->flows;
	struct wh_idmap smaller = self->open;

	if (smaller.count > self->stale.count) {
		smaller = self->stale;
		self->stale = self->open;
	}
	WH_IDMAP_FOR_EACH(slot, &smaller)
		add(replica, &self->stale, (uintptr_t)slot->value);
	wh_idmap_clear(&smaller, replica->heap);
	self->open = smaller;
}

static void apply(struct wh_replica *replica, struct wh_flow_change change)
{
	struct wh_flows *self = &replica->flows;

	if (change.event == WH_FLOW_OPENED)
		add(replica, &self->open, change.flow);
	else if (change.event == WH_FLOW_CLOSED)
		wh_idmap_remove(&self->open, replica->heap, key_of(replica, change.flow));
	else if (change.event == WH_FLOW_STALE)
		add(replica, &self->stale, change.flow);
	else if (change.event == WH_FLOWS_BEGIN)
		wh_flows_begin(replica);
	else
		wh_idmap_clear(&self->stale, replica->heap);
}

void wh_flows_take(struct wh_replica *replica, const struct wh_repl_frame *frame)
{
	const struct wh_flow_change *changes = frame->payload;

	for (size_t at = 0; at < frame->head.bytes / sizeof(*changes); at++)
		apply(replica, changes[at]);
}

uint64_t *wh_replica_stale_flows(const struct wh_replica *replica, struct wh_heap *heap,
				 size_t *count)
{
	const struct wh_idmap *stale = &replica->flows.stale;

	*count = 0;
	if (stale->count == 0)
		return NULL;

	uint64_t *flows = wh_heap_alloc(heap, stale->count * sizeof(*flows));

	WH_IDMAP_FOR_EACH(slot, stale)
		flows[(*count)++] = (uintptr_t)slot->value;
	return flows;
}

static void empty_queue(struct wh_peer *peer, bool has_begun)
{
	wh_heap_free(peer->replica->heap, peer->flows.changes);
	peer->flows =
		(struct wh_flow_queue){ .has_begun = has_begun, .due_us = peer->flows.due_us };
}

void wh_flows_free_queue(struct wh_peer *peer)
{
	empty_queue(peer, false);
}

static void allocate_queue(struct wh_peer *peer, size_t count)
{
	struct wh_flow_queue *queue = &peer->flows;

	queue->capacity = count + count / 4 + BACKLOG_CHANGES;
	queue->changes =
		wh_heap_alloc(peer->replica->heap, queue->capacity * sizeof(*queue->changes));
}

static void enqueue(struct wh_peer *peer, enum wh_flow_event event, uint64_t flow)
{
	struct wh_flow_queue *queue = &peer->flows;

	if (queue->changes == NULL)
		allocate_queue(peer, 0);
	if (queue->count < queue->capacity)
		queue->changes[queue->count++] = (struct wh_flow_change){ event, flow };
	else
		wh_flows_free_queue(peer);
}

static void enqueue_whole_set(struct wh_peer *peer)
{
	const struct wh_flows *self = &peer->replica->flows;

	allocate_queue(peer, self->open.count + self->stale.count);
	peer->flows.has_begun = true;
	enqueue(peer, WH_FLOWS_BEGIN, 0);
	WH_IDMAP_FOR_EACH(slot, &self->open)
		enqueue(peer, WH_FLOW_OPENED, (uintptr_t)slot->value);
	WH_IDMAP_FOR_EACH(slot, &self->stale)
		enqueue(peer, WH_FLOW_STALE, (uintptr_t)slot->value);
	if (self->has_forgotten)
		enqueue(peer, WH_FLOWS_FORGET, 0);
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	WH_CONTAINER_OF(timer, struct wh_replica, flows.timer)->is_due = true;
}

void wh_flows_init(struct wh_replica *replica)
{
	wh_timer_init(&replica->flows.timer, on_timer);
}

static void wake_soon(struct wh_replica *replica)
{
	if (!wh_timer_running(&replica->flows.timer))
		wh_timer_set(&replica->base->wheel, &replica->flows.timer,
			     replica->base->now_us + SEND_INTERVAL_US);
}

static void change(struct wh_replica *replica, enum wh_flow_event event, uint64_t flow)
{
	apply(replica, (struct wh_flow_change){ event, flow });
	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		if (wh_peer_of(link)->flows.has_begun)
			enqueue(wh_peer_of(link), event, flow);
	}
	wake_soon(replica);
}

uint64_t wh_replica_open_flow(struct wh_replica *replica, const struct wh_endpoint *peer,
			      const struct wh_endpoint *local)
{
	uint32_t address = replica->settings.nic_address;

	if (address == 0 || replica->owns_address || local->is_ipv6 ||
	    wh_get_be32(local->address) != address)
		return 0;

	uint64_t flow = wh_tcp_flow_id(
		(struct wh_tcp_flow){ wh_get_be32(peer->address), peer->port, local->port });

	change(replica, WH_FLOW_OPENED, flow);
	return flow;
}

void wh_replica_close_flow(struct wh_replica *replica, uint64_t flow)
{
	change(replica, WH_FLOW_CLOSED, flow);
}

/* The link must keep room for the largest frame of the WAL. It has news when it gains room. */
static void send_changes(struct wh_peer *peer)
{
	struct wh_flow_queue *queue = &peer->flows;
	uint64_t now_us = peer->replica->base->now_us;

	if ((queue->has_begun && queue->changes == NULL) ||
	    !wh_repl_has_room(&peer->conn, WH_REPL_DATA_BYTES_MAX + 2 * WH_DISK_ALIGNMENT))
		return;
	if (!queue->has_begun)
		enqueue_whole_set(peer);
	if (now_us >= queue->due_us) {
		size_t count = WH_MIN(queue->count - queue->sent, WH_REPL_CHANGES_MAX);

		wh_repl_send(
			&peer->conn, (struct wh_repl_head){ WH_REPL_FLOWS },
			wh_bytes_of(queue->changes + queue->sent, count * sizeof(*queue->changes)));
		queue->sent += count;
		queue->due_us = now_us + SEND_INTERVAL_US;
	}
	if (queue->sent == queue->count)
		empty_queue(peer, true);
	else
		wake_soon(peer->replica);
}

/* A primary that has resigned is silent, so its clients do not hear of what it closes. */
void wh_flows_advance(struct wh_replica *replica)
{
	struct wh_flows *self = &replica->flows;

	if (replica->settings.nic_address == 0 || !wh_primary_is_serving(replica))
		return;
	if (self->forgets_us == 0)
		self->forgets_us = replica->now_us + STALE_US;
	if (!self->has_forgotten && replica->now_us >= self->forgets_us) {
		self->has_forgotten = true;
		change(replica, WH_FLOWS_FORGET, 0);
	}
	WH_LIST_FOR_EACH(link, &replica->primary.peers) {
		struct wh_peer *peer = wh_peer_of(link);

		if (peer->state >= WH_PEER_ACCEPTED &&
		    strcmp(peer->hello.identity.client_address,
			   replica->settings.identity.client_address) == 0)
			send_changes(peer);
	}
}
