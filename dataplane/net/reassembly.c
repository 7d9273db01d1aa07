#include "dataplane/net/reassembly.h"

/* The list is walked for each ACK. A grown window may have one fragment for each KiB of it. */
#define FRAGMENTS_MAX 1024

/* A segment that is not kept is not SACKed, and a sender that hears of none waits for a timeout. So
 * this share of a core's room is kept from those that only add to the end of a long list. */
#define RESERVE_SHARE 4
#define FRAGMENTS_FEW 8

static size_t cost_of(struct wh_span span)
{
	return sizeof(struct wh_fragment) + (span.end - span.start);
}

static void discard(struct wh_reassembly *reassembly, struct wh_net *net, struct wh_fragment **link)
{
	struct wh_fragment *fragment = *link;

	*link = fragment->next;
	reassembly->count--;
	net->tcp.reassembly_bytes -= cost_of(fragment->span);
	wh_heap_free(net->heap, fragment);
}

/* The link to the first fragment that starts after `span->start`, which is moved past any overlap
 * with the one before. */
static struct wh_fragment **find_place(struct wh_reassembly *reassembly, struct wh_span *span)
{
	struct wh_fragment **link = &reassembly->first;

	if (reassembly->last != NULL && !wh_after(reassembly->last->span.end, span->start))
		return &reassembly->last->next;
	for (; *link != NULL && !wh_after((*link)->span.start, span->start);
	     link = &(*link)->next) {
		if (wh_after((*link)->span.end, span->start))
			span->start = (*link)->span.end;
	}
	return link;
}

static size_t limit_for(const struct wh_reassembly *reassembly, const struct wh_net *net,
			bool is_last)
{
	size_t bytes = net->limits.reassembly_bytes;

	return is_last && reassembly->count >= FRAGMENTS_FEW ? bytes - bytes / RESERVE_SHARE
							     : bytes;
}

bool wh_reassembly_add(struct wh_reassembly *reassembly, struct wh_net *net,
		       const struct wh_segment *segment, uint32_t window_bytes)
{
	struct wh_span span = { segment->seq, wh_segment_end(segment) };
	struct wh_fragment **link = find_place(reassembly, &span);
	bool fin = segment->flags & TCP_FIN;

	reassembly->latest_seq = segment->seq;
	if (!wh_before(span.start, span.end))
		return false;
	if (reassembly->count >= WH_MAX(FRAGMENTS_MAX, window_bytes / WH_KIB) ||
	    net->tcp.reassembly_bytes + cost_of(span) > limit_for(reassembly, net, *link == NULL)) {
		wh_net_tally(net, WH_NET_DROP_REASSEMBLY_LIMIT);
		return true;
	}
	while (*link != NULL && !wh_after((*link)->span.end, span.end))
		discard(reassembly, net, link);
	if (*link != NULL && wh_before((*link)->span.start, span.end)) {
		span.end = (*link)->span.start;
		fin = false;
	}

	struct wh_fragment *fragment = wh_heap_alloc(net->heap, cost_of(span));

	*fragment = (struct wh_fragment){ .next = *link, .span = span, .fin = fin };
	memcpy(fragment->data, segment->payload.data + (span.start - segment->seq),
	       wh_fragment_bytes(fragment).size);
	*link = fragment;
	if (fragment->next == NULL)
		reassembly->last = fragment;
	reassembly->count++;
	net->tcp.reassembly_bytes += cost_of(span);
	return true;
}

void wh_reassembly_drop_first(struct wh_reassembly *reassembly, struct wh_net *net)
{
	discard(reassembly, net, &reassembly->first);
	if (reassembly->first == NULL)
		reassembly->last = NULL;
}

void wh_reassembly_clear(struct wh_reassembly *reassembly, struct wh_net *net)
{
	while (reassembly->first != NULL)
		wh_reassembly_drop_first(reassembly, net);
}

/* RFC 2018 4: first the block that changed last. Then the highest, which are mostly the newest. */
void wh_reassembly_report(const struct wh_reassembly *reassembly, struct wh_segment *segment)
{
	struct wh_span highest[WH_SACKS_SENT_MAX];
	size_t seen = 0;

	for (const struct wh_fragment *at = reassembly->first; at != NULL; at = at->next) {
		struct wh_span block = at->span;

		for (; at->next != NULL && at->next->span.start == block.end; at = at->next)
			block.end = at->next->span.end;
		if (reassembly->latest_seq - block.start < block.end - block.start)
			segment->sacks[segment->sack_count++] = block;
		else
			highest[seen++ % WH_SACKS_SENT_MAX] = block;
	}
	while (seen > 0 && segment->sack_count < WH_SACKS_SENT_MAX)
		segment->sacks[segment->sack_count++] = highest[--seen % WH_SACKS_SENT_MAX];
}
