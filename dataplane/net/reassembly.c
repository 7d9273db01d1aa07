/* The queue of out-of-order TCP segments, its limits, and the SACK blocks that report it. */
#include "dataplane/net/reassembly.h"

/* Bounded because each ACK walks the list. A larger window may have one fragment per KiB. */
#define FRAGMENTS_MAX 1024

/* A dropped segment is not SACKed, and a sender that gets no SACK waits for its RTO. So a quarter
 * of the core's limit is reserved: a segment that only extends a long list may not use it. */
#define RESERVE_SHARE 4
#define FRAGMENTS_FEW 8

static size_t cost_of(struct wh_tcp_range range)
{
	return sizeof(struct wh_tcp_fragment) + (range.end - range.start);
}

static void discard(struct wh_tcp_reassembly *reassembly, struct wh_net *net,
		    struct wh_tcp_fragment **link)
{
	struct wh_tcp_fragment *fragment = *link;

	*link = fragment->next;
	reassembly->count--;
	net->tcp.reassembly_bytes -= cost_of(fragment->range);
	wh_heap_free(net->heap, fragment);
}

/* Returns the link to the first fragment that starts after `range->start`. Advances `range->start`
 * past any overlap with the preceding fragment. */
static struct wh_tcp_fragment **find_link(struct wh_tcp_reassembly *reassembly,
					  struct wh_tcp_range *range)
{
	struct wh_tcp_fragment **link = &reassembly->first;

	if (reassembly->last != NULL && !wh_tcp_after(reassembly->last->range.end, range->start))
		return &reassembly->last->next;
	for (; *link != NULL && !wh_tcp_after((*link)->range.start, range->start);
	     link = &(*link)->next) {
		if (wh_tcp_after((*link)->range.end, range->start))
			range->start = (*link)->range.end;
	}
	return link;
}

static size_t limit_for(const struct wh_tcp_reassembly *reassembly, const struct wh_net *net,
			bool is_last)
{
	size_t bytes = net->limits.reassembly_bytes;

	return is_last && reassembly->count >= FRAGMENTS_FEW ? bytes - bytes / RESERVE_SHARE
							     : bytes;
}

bool wh_tcp_reassembly_add(struct wh_tcp_reassembly *reassembly, struct wh_net *net,
			   const struct wh_tcp_segment *segment, uint32_t window_bytes)
{
	struct wh_tcp_range range = { segment->seq, wh_tcp_segment_end(segment) };
	struct wh_tcp_fragment **link = find_link(reassembly, &range);
	bool fin = segment->flags & TCP_FIN;

	reassembly->latest_seq = segment->seq;
	if (!wh_tcp_before(range.start, range.end))
		return false;
	if (reassembly->count >= WH_MAX(FRAGMENTS_MAX, window_bytes / WH_KIB) ||
	    net->tcp.reassembly_bytes + cost_of(range) >
		    limit_for(reassembly, net, *link == NULL)) {
		wh_net_inc(net, WH_NET_DROP_REASSEMBLY_LIMIT);
		return true;
	}
	while (*link != NULL && !wh_tcp_after((*link)->range.end, range.end))
		discard(reassembly, net, link);
	if (*link != NULL && wh_tcp_before((*link)->range.start, range.end)) {
		range.end = (*link)->range.start;
		fin = false;
	}

	struct wh_tcp_fragment *fragment = wh_heap_alloc(net->heap, cost_of(range));

	*fragment = (struct wh_tcp_fragment){ .next = *link, .range = range, .fin = fin };
	memcpy(fragment->data, segment->payload.data + (range.start - segment->seq),
	       wh_tcp_fragment_bytes(fragment).size);
	*link = fragment;
	if (fragment->next == NULL)
		reassembly->last = fragment;
	reassembly->count++;
	net->tcp.reassembly_bytes += cost_of(range);
	return true;
}

void wh_tcp_reassembly_drop_first(struct wh_tcp_reassembly *reassembly, struct wh_net *net)
{
	discard(reassembly, net, &reassembly->first);
	if (reassembly->first == NULL)
		reassembly->last = NULL;
}

void wh_tcp_reassembly_clear(struct wh_tcp_reassembly *reassembly, struct wh_net *net)
{
	while (reassembly->first != NULL)
		wh_tcp_reassembly_drop_first(reassembly, net);
}

/* RFC 2018 4: the block that changed last goes first, then the highest, usually the newest. */
void wh_tcp_reassembly_sacks(const struct wh_tcp_reassembly *reassembly,
			     struct wh_tcp_segment *segment)
{
	struct wh_tcp_range highest[WH_TCP_SACKS_SENT_MAX];
	size_t seen = 0;

	for (const struct wh_tcp_fragment *at = reassembly->first; at != NULL; at = at->next) {
		struct wh_tcp_range block = at->range;

		for (; at->next != NULL && at->next->range.start == block.end; at = at->next)
			block.end = at->next->range.end;
		if (reassembly->latest_seq - block.start < block.end - block.start)
			segment->sacks[segment->sack_count++] = block;
		else
			highest[seen++ % WH_TCP_SACKS_SENT_MAX] = block;
	}
	while (seen > 0 && segment->sack_count < WH_TCP_SACKS_SENT_MAX)
		segment->sacks[segment->sack_count++] = highest[--seen % WH_TCP_SACKS_SENT_MAX];
}
