/* Turns a part of a send queue into a chain of mbufs: long pieces of pinned memory as external
 * buffers, and everything between them copied.
 *
 * Only the first mbuf is from the ordinary pool, so however many chains a NIC keeps, there are
 * mbufs to receive into and for the frames that push those chains out.
 *
 * An external buffer is over half a segment, and a copy goes on in a new mbuf only after it has
 * filled one that is larger than a segment. So a segment on the wire has its payload in five mbufs
 * at most. */
#include "drivers/dpdk/core.h"

/* Owner: the core, during wh_dpdk_gather. */
struct chain {
	struct wh_dpdk_core *core;
	struct wh_net_payload *payload;
	struct rte_mbuf *head, *last;
	uint32_t done_bytes; /* of the payload */
};

static unsigned mbufs_left(const struct chain *chain)
{
	return (unsigned)chain->core->dpdk->plan.chain_mbufs_max - chain->head->nb_segs;
}

static void append(struct chain *chain, struct rte_mbuf *mbuf)
{
	chain->last->next = mbuf;
	chain->last = mbuf;
	chain->head->nb_segs++;
}

/* Shortens the frame to whole segments, if its payload has over `room_bytes` still to come. */
static void fit(struct chain *chain, uint32_t room_bytes)
{
	struct wh_net_payload *payload = chain->payload;
	uint32_t bytes = chain->done_bytes + room_bytes;

	if (payload->bytes > bytes)
		payload->bytes = bytes - bytes % payload->mss;
}

/* The contiguous bytes that come next, as far as one mbuf could take them. */
static struct wh_bytes next_piece(const struct chain *chain)
{
	const struct wh_net_payload *payload = chain->payload;
	struct wh_bytes piece = wh_sendq_peek(payload->queue, payload->offset + chain->done_bytes);

	piece.size =
		WH_MIN(piece.size, WH_MIN(payload->bytes - chain->done_bytes, WH_DPDK_LARGE_BYTES));
	return piece;
}

static bool is_worth_lending(const struct chain *chain, struct wh_bytes piece)
{
	return piece.size >= WH_NET_ZERO_COPY_BYTES_MIN && piece.size > chain->payload->mss / 2U &&
	       wh_dpdk_is_pinned(chain->core->dpdk, piece);
}

static bool lend(struct chain *chain, struct wh_bytes piece)
{
	struct wh_net_payload *payload = chain->payload;

	/* The last mbuf is kept for completing the segment. The next frame may lend the rest. */
	if (mbufs_left(chain) < 2) {
		if (payload->is_zero_copy)
			fit(chain, payload->mss - 1U);
		return false;
	}

	struct rte_mbuf *mbuf = wh_dpdk_lend(chain->core, payload->queue,
					     payload->offset + chain->done_bytes, piece);

	if (mbuf == NULL)
		return false;
	append(chain, mbuf);
	chain->done_bytes += (uint32_t)piece.size;
	payload->is_zero_copy = true;
	return true;
}

/* Copies some of the piece. An external buffer has no tailroom, so it is never written to. */
static bool copy(struct chain *chain, struct wh_bytes piece)
{
	if (chain->done_bytes == chain->payload->bytes)
		return true;
	if (rte_pktmbuf_tailroom(chain->last) == 0) {
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(chain->core->conf->large_pool);

		if (mbuf == NULL)
			return false;
		append(chain, mbuf);
	}

	struct rte_mbuf *last = chain->last;
	uint32_t room_bytes = rte_pktmbuf_tailroom(last);

	if (mbufs_left(chain) == 0)
		fit(chain, room_bytes);
	piece.size =
		WH_MIN(piece.size, WH_MIN(room_bytes, chain->payload->bytes - chain->done_bytes));
	wh_copy(rte_pktmbuf_mtod_offset(last, uint8_t *, last->data_len), piece);
	last->data_len += (uint16_t)piece.size;
	chain->done_bytes += (uint32_t)piece.size;
	return true;
}

bool wh_dpdk_gather(struct wh_dpdk_core *core, struct rte_mbuf *head,
		    struct wh_net_payload *payload)
{
	struct chain chain = { core, payload, head, head };

	head->data_len = payload->header_bytes;
	while (chain.done_bytes < payload->bytes) {
		struct wh_bytes piece = next_piece(&chain);

		if (is_worth_lending(&chain, piece) && lend(&chain, piece))
			continue;
		if (!copy(&chain, piece))
			return false;
	}
	head->pkt_len = payload->header_bytes + payload->bytes;
	return true;
}
