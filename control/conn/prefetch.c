#include "control/conn/prefetch.h"

void wh_prefetch_set(struct wh_prefetch *prefetch, struct wh_ipc *ipc, uint16_t limit)
{
	struct wh_msg_channel_prefetch msg = {
		.conn = prefetch->conn,
		.channel = prefetch->channel,
		.generation = ++prefetch->generation,
		.limit = limit,
		.shared = limit > 0 && __builtin_popcountll(prefetch->shards) > 1,
	};

	prefetch->limit = limit;
	prefetch->unreported = prefetch->shards;
	prefetch->requesting = 0;
	prefetch->granted = 0;
	WH_FOR_EACH_BIT(shard, prefetch->shards)
		WH_SEND(ipc, shard, WH_MSG_CHANNEL_PREFETCH, msg);
}

void wh_prefetch_add_shard(struct wh_prefetch *prefetch, struct wh_ipc *ipc, unsigned shard)
{
	if ((prefetch->shards & wh_bit(shard)) != 0)
		return;
	prefetch->shards |= wh_bit(shard);
	if (prefetch->limit > 0)
		wh_prefetch_set(prefetch, ipc, prefetch->limit);
}

/* Divides the free credit among the requesting shards, starting after the one served last. */
static void grant(struct wh_prefetch *prefetch, struct wh_ipc *ipc)
{
	while (prefetch->requesting != 0 && prefetch->granted < prefetch->limit) {
		uint64_t later = prefetch->requesting & ~wh_low_bits(prefetch->last_served + 1);
		unsigned shard =
			(unsigned)__builtin_ctzll(later != 0 ? later : prefetch->requesting);
		int64_t waiting = __builtin_popcountll(prefetch->requesting);
		int64_t credit = (prefetch->limit - prefetch->granted + waiting - 1) / waiting;

		prefetch->requesting &= ~wh_bit(shard);
		prefetch->last_served = shard;
		prefetch->granted += credit;
		WH_SEND(ipc, shard, WH_MSG_PREFETCH_GRANT,
			(struct wh_msg_prefetch_grant){ prefetch->channel, (uint32_t)credit });
	}
}

void wh_prefetch_on_report(struct wh_prefetch *prefetch, struct wh_ipc *ipc,
			   const struct wh_msg_prefetch_report *report)
{
	if (report->generation != prefetch->generation)
		return;
	prefetch->granted += report->change;
	prefetch->unreported &= ~wh_bit(ipc->sender);
	if (report->wants_more)
		prefetch->requesting |= wh_bit(ipc->sender);
	if (prefetch->unreported == 0)
		grant(prefetch, ipc);
}
