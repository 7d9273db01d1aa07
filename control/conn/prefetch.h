/* The prefetch limit of a whole channel (basic.qos with global=true).
 *
 * While all of the channel's consumers are on one shard, that shard applies the limit alone.
 * Otherwise the control core grants credit to the shards that ask, and gets it back as deliveries
 * are settled. Each change of the limit or of the shards starts a new generation, in which every
 * shard first reports how much credit it holds. */
#pragma once

#include "dataplane/ipc/msg.h"

/* Owner: the control core. Zero it and set the two ids. */
struct wh_prefetch {
	wh_id conn, channel;
	uint16_t limit; /* 0 for none */
	uint32_t generation;
	uint64_t shards;     /* where the channel has had a consumer that acknowledges */
	uint64_t unreported; /* the shards that have not reported in this generation */
	uint64_t requesting;
	int64_t granted;
	unsigned last_served;
};

void wh_prefetch_set(struct wh_prefetch *prefetch, struct wh_ipc *ipc, uint16_t limit);

/* Call this before sending the consumer to that shard. */
void wh_prefetch_add_shard(struct wh_prefetch *prefetch, struct wh_ipc *ipc, unsigned shard);

void wh_prefetch_on_report(struct wh_prefetch *prefetch, struct wh_ipc *ipc,
			   const struct wh_msg_prefetch_report *report);
