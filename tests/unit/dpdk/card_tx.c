/* The card's transmit side. As on Intel's cards, a frame is read some time after it was queued, and
 * is freed only when its slot in the ring is needed again. */
#include <rte_net.h>

#include "tests/unit/dpdk/card.h"
#include "tests/unit/dpdk/frame.h"

#define DESCRIPTOR_BYTES_MAX 16288
#define MSS_MIN 256
#define INDIRECT_DESCRIPTORS 8
#define OFFLOADS (RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_L4_MASK | RTE_MBUF_F_TX_TCP_SEG)

static uint64_t fingerprint(const struct rte_mbuf *mbuf)
{
	uint64_t print = mbuf->ol_flags ^ mbuf->tx_offload ^ mbuf->pkt_len;

	for (; mbuf != NULL; mbuf = mbuf->next) {
		const uint8_t *data = rte_pktmbuf_mtod(mbuf, const uint8_t *);
		size_t at = 0;

		for (; at + 8 <= mbuf->data_len; at += 8)
			print = print * 31 + wh_word_at(data + at);
		for (; at < mbuf->data_len; at++)
			print = print * 31 + data[at];
	}
	return print;
}

/* What an IOMMU would let through. */
static bool is_reachable(const struct rte_mbuf *piece)
{
	const uint8_t *data = rte_pktmbuf_mtod(piece, const uint8_t *);

	if (rte_mbuf_data_iova(piece) != (uintptr_t)data)
		return false;
	for (unsigned at = 0; at < card.mapped_count; at++) {
		struct wh_bytes mapped = card.mapped[at];

		if (data >= mapped.data && data + piece->data_len <= mapped.data + mapped.size)
			return true;
	}
	return RTE_MBUF_DIRECT(piece);
}

/* As on i40e, each segment on the wire takes a descriptor for the headers, and one for each buffer
 * with some of its payload. */
static void check_segment_descriptors(const struct rte_mbuf *mbuf)
{
	size_t header_bytes = (size_t)mbuf->l2_len + mbuf->l3_len + mbuf->l4_len;

	for (size_t start = header_bytes; start < mbuf->pkt_len; start += mbuf->tso_segsz) {
		unsigned descriptors = 1;
		size_t at = 0;

		for (const struct rte_mbuf *piece = mbuf; piece != NULL; piece = piece->next) {
			descriptors += at < start + mbuf->tso_segsz && at + piece->data_len > start;
			at += piece->data_len;
		}
		REQUIRE(descriptors <= card.model.descriptors.nb_mtu_seg_max,
			"a segment is in too many buffers");
	}
}

static void check_buffers(const struct rte_mbuf *mbuf)
{
	uint64_t enabled = card.now.conf.txmode.offloads;
	size_t bytes = 0, count = 0;

	REQUIRE(!(enabled & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE), "buffers would go to a wrong pool");
	REQUIRE(mbuf->nb_segs == 1 || (enabled & RTE_ETH_TX_OFFLOAD_MULTI_SEGS), "chains are off");
	/* Like ENA, the card needs one of the descriptors for itself. */
	REQUIRE(mbuf->nb_segs < card.model.descriptors.nb_seg_max, "the chain is too long");
	if (mbuf->ol_flags & RTE_MBUF_F_TX_TCP_SEG)
		check_segment_descriptors(mbuf);
	else
		REQUIRE(mbuf->nb_segs <= card.model.descriptors.nb_mtu_seg_max,
			"a segment is in too many buffers");
	for (const struct rte_mbuf *piece = mbuf; piece != NULL; piece = piece->next) {
		REQUIRE(piece->data_len > 0 && piece->data_len <= DESCRIPTOR_BYTES_MAX,
			"a buffer does not fit a descriptor");
		REQUIRE(piece->data_off + piece->data_len <= piece->buf_len, "a buffer overflows");
		REQUIRE(is_reachable(piece), "the card cannot reach a buffer");
		card.seen.external_bytes += RTE_MBUF_HAS_EXTBUF(piece) ? piece->data_len : 0;
		bytes += piece->data_len;
		count++;
	}
	card.seen.largest_frame_bytes = WH_MAX(card.seen.largest_frame_bytes, bytes);
	card.seen.longest_chain = WH_MAX(card.seen.longest_chain, count);
	REQUIRE(count == mbuf->nb_segs, "nb_segs is wrong");
	REQUIRE(bytes == mbuf->pkt_len && bytes >= FRAME_BYTES_MIN, "the frame has a bad length");
}

static void check_segmentation(const struct rte_mbuf *mbuf, const uint8_t *ip)
{
	uint64_t enabled = card.now.conf.txmode.offloads;

	REQUIRE(enabled & RTE_ETH_TX_OFFLOAD_TCP_TSO, "TSO is off");
	REQUIRE(ip_is_v6(ip) || !(card.model.tx_offloads & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM) ||
			(mbuf->ol_flags & RTE_MBUF_F_TX_IP_CKSUM),
		"the segments would have no IP checksum");
	REQUIRE(mbuf->l4_len == segment_header_bytes(ip), "l4_len is wrong");
	REQUIRE(mbuf->tso_segsz >= MSS_MIN, "the card would stop at this MSS");
	REQUIRE(segment_bytes(ip) > (size_t)mbuf->l4_len + mbuf->tso_segsz,
		"there is nothing to cut");
	REQUIRE(mbuf->pkt_len == mbuf->l2_len + ip_bytes(ip) + segment_bytes(ip),
		"lengths disagree");
	REQUIRE(ip_is_v6(ip) || (ip[IP_FLAGS] & 0x40), "Don't Fragment is clear");
	REQUIRE(!(ip[ip_bytes(ip) + SEGMENT_FLAGS] & (FLAG_SYN | FLAG_RST | FLAG_URG)),
		"a flag would be repeated");
}

static void check_offloads(const struct rte_mbuf *mbuf)
{
	const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
	const uint8_t *ip = frame + frame_link_bytes(frame);
	uint64_t flags = mbuf->ol_flags, enabled = card.now.conf.txmode.offloads;
	uint64_t family = frame_is_ipv6(frame) ? RTE_MBUF_F_TX_IPV6 : RTE_MBUF_F_TX_IPV4;
	bool segments = flags & RTE_MBUF_F_TX_TCP_SEG;

	REQUIRE((flags & RTE_MBUF_F_TX_OFFLOAD_MASK & ~(OFFLOADS | family)) == 0,
		"an unknown offload");
	if (!(flags & OFFLOADS))
		return;
	REQUIRE(!card.model.has_prepare || (flags & CARD_PREPARED), "the frame was not prepared");
	REQUIRE((enabled & RTE_ETH_TX_OFFLOAD_TCP_CKSUM) && (flags & family) &&
			(flags & RTE_MBUF_F_TX_L4_MASK) == RTE_MBUF_F_TX_TCP_CKSUM &&
			frame_is_tcp(frame),
		"the flags do not fit the port or the frame");
	REQUIRE(mbuf->l2_len == frame_link_bytes(frame) && mbuf->l3_len == ip_bytes(ip),
		"l2_len or l3_len is wrong");
	REQUIRE(mbuf->data_len >= mbuf->l2_len + ip_bytes(ip) + segment_header_bytes(ip),
		"the headers are split");
	if (ip_is_v6(ip))
		REQUIRE(!(flags & RTE_MBUF_F_TX_IP_CKSUM), "IPv6 has no header checksum");
	else if (flags & RTE_MBUF_F_TX_IP_CKSUM)
		REQUIRE((enabled & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM) && wh_get_be16(ip + IP_SUM) == 0,
			"the card cannot make this IP checksum");
	else
		REQUIRE(plain_sum(0, ip, IP_BYTES) == UINT16_MAX, "the IP checksum is wrong");
	REQUIRE(wh_get_be16(ip + ip_bytes(ip) + SEGMENT_SUM) ==
			pseudo_sum(ip, segments ? 0 : segment_bytes(ip)),
		"the sum of the pseudo-header is wrong");
	if (segments)
		check_segmentation(mbuf, ip);
}

uint16_t card_tx_prepare(void *queue, struct rte_mbuf **mbufs, uint16_t count)
{
	REQUIRE(queue != NULL, "no such queue");
	for (uint16_t at = 0; at < count; at++) {
		REQUIRE(!(mbufs[at]->ol_flags & CARD_PREPARED), "a frame was prepared twice");
		REQUIRE(rte_mbuf_refcnt_read(mbufs[at]) == 1, "a shared frame was prepared");
		if (card.model.sums_only_ipv4 && (mbufs[at]->ol_flags & RTE_MBUF_F_TX_IPV6))
			return at;
		card.seen.prepared++;
		if (card.refuse_one_in > 0 && card.seen.prepared % card.refuse_one_in == 0) {
			card.seen.refused++;
			return at;
		}
		REQUIRE(rte_net_intel_cksum_prepare(mbufs[at]) == 0, "DPDK refuses the frame");
		mbufs[at]->ol_flags |= CARD_PREPARED;
	}
	return count;
}

static void check_unchanged(const struct card_tx_slot *slot)
{
	REQUIRE(fingerprint(slot->mbuf) == slot->fingerprint,
		"a frame changed while the card had it");
}

static void release(struct card_tx_slot *slot)
{
	if (slot->mbuf == NULL)
		return;
	check_unchanged(slot);
	if (!card.never_frees)
		rte_pktmbuf_free(slot->mbuf);
	slot->mbuf = NULL;
}

uint16_t card_tx_burst(void *queue, struct rte_mbuf **mbufs, uint16_t count)
{
	struct card_tx_queue *ring = queue;
	uint16_t limit =
		card.model.tx_burst_max > 0 ? WH_MIN(count, card.model.tx_burst_max) : count;
	uint16_t taken = 0;

	REQUIRE(ring != NULL, "no such queue");
	for (; taken < limit; taken++) {
		struct rte_mbuf *mbuf = mbufs[taken];
		unsigned slots = mbuf->nb_segs + ((mbuf->ol_flags & RTE_MBUF_F_TX_TCP_SEG) != 0);

		if (card.model.has_indirect_descriptors && mbuf->nb_segs < INDIRECT_DESCRIPTORS)
			slots = 1;
		REQUIRE(slots < ring->size, "the frame will never fit the ring");
		if (ring->queued + slots - ring->sent >= ring->size)
			break;
		check_buffers(mbuf);
		check_offloads(mbuf);
		for (; slots > 0; slots--)
			release(&ring->slots[ring->queued++ % ring->size]);
		ring->slots[(ring->queued - 1) % ring->size] =
			(struct card_tx_slot){ mbuf, fingerprint(mbuf) };
	}
	card.seen.partial_bursts += taken < count;
	return taken;
}

static void emit(const uint8_t *frame, size_t bytes)
{
	REQUIRE(bytes <= card.now.mtu + frame_link_bytes(frame), "a frame exceeds the MTU");
	card.now.stats.opackets++;
	card.now.stats.obytes += bytes;
	card.wire(wh_bytes_of(frame, bytes));
}

/* Like hardware, this sums to the end of the frame, including what the checksum field holds. */
static void finish_sum(uint8_t *segment, size_t bytes, uint64_t extra)
{
	extra += card.model.sums_wrongly;
	wh_put_be16(segment + SEGMENT_SUM, (uint16_t)~plain_sum(extra, segment, bytes));
}

static void emit_segments(const struct rte_mbuf *mbuf, const uint8_t *whole)
{
	size_t header_bytes = (size_t)mbuf->l2_len + mbuf->l3_len + mbuf->l4_len;
	size_t payload_bytes = mbuf->pkt_len - header_bytes, mss = mbuf->tso_segsz;
	uint8_t frame[CARD_FRAME_BYTES_MAX];
	uint8_t *ip = frame + mbuf->l2_len, *segment = ip + mbuf->l3_len;

	REQUIRE(header_bytes + mss <= sizeof(frame), "the MSS is too large");
	for (size_t at = 0; at < payload_bytes; at += mss) {
		size_t bytes = WH_MIN(mss, payload_bytes - at), length = mbuf->l4_len + bytes;

		memcpy(frame, whole, header_bytes);
		memcpy(frame + header_bytes, whole + header_bytes + at, bytes);
		if (ip_is_v6(ip)) {
			wh_put_be16(ip + IP6_PAYLOAD_BYTES, (uint16_t)length);
		} else {
			wh_put_be16(ip + IP_TOTAL_BYTES, (uint16_t)(IP_BYTES + length));
			wh_put_be16(ip + IP_ID, (uint16_t)(wh_get_be16(ip + IP_ID) + at / mss));
			wh_put_be16(ip + IP_SUM, 0);
			wh_put_be16(ip + IP_SUM, (uint16_t)~plain_sum(0, ip, IP_BYTES));
		}
		wh_put_be32(segment + SEGMENT_SEQUENCE,
			    wh_get_be32(segment + SEGMENT_SEQUENCE) + (uint32_t)at);
		if (at + bytes < payload_bytes)
			segment[SEGMENT_FLAGS] &= ~(FLAG_FIN | FLAG_PSH);
		finish_sum(segment, length, length);
		emit(frame, header_bytes + bytes);
	}
	card.seen.segmented++;
}

static void send_slot(const struct card_tx_slot *slot)
{
	static uint8_t frame[8 * DESCRIPTOR_BYTES_MAX];
	const struct rte_mbuf *mbuf = slot->mbuf;
	size_t segment_at = (size_t)mbuf->l2_len + mbuf->l3_len;
	uint8_t *ip = frame + mbuf->l2_len;

	check_unchanged(slot);
	memmove(frame, rte_pktmbuf_read(mbuf, 0, mbuf->pkt_len, frame), mbuf->pkt_len);
	if (mbuf->ol_flags & RTE_MBUF_F_TX_TCP_SEG) {
		emit_segments(mbuf, frame);
		return;
	}
	if (mbuf->ol_flags & RTE_MBUF_F_TX_IP_CKSUM)
		wh_put_be16(ip + IP_SUM, (uint16_t)~plain_sum(0, ip, IP_BYTES));
	if (mbuf->ol_flags & RTE_MBUF_F_TX_L4_MASK) {
		finish_sum(frame + segment_at, mbuf->pkt_len - segment_at, 0);
		card.seen.summed++;
	}
	emit(frame, mbuf->pkt_len);
}

void card_transmit(void)
{
	card.seen.pause_frames += card.is_throttled;
	if (!card.now.is_started || card.now.is_hung || !card.link_up || card.is_slow ||
	    card.is_throttled)
		return;
	for (unsigned at = 0; at < card.now.queue_count; at++) {
		struct card_tx_queue *queue = &card.tx[at];

		for (; queue->sent < queue->queued; queue->sent++) {
			if (queue->slots[queue->sent % queue->size].mbuf != NULL)
				send_slot(&queue->slots[queue->sent % queue->size]);
		}
	}
}

void card_tx_stop(void)
{
	for (unsigned at = 0; at < card.now.queue_count; at++) {
		struct card_tx_queue *queue = &card.tx[at];

		for (unsigned slot = 0; slot < queue->size; slot++)
			release(&queue->slots[slot]);
		queue->sent = queue->queued = 0;
	}
}
