/* How much of its queues each shard may keep in memory, before it leaves the rest to the store. */
#pragma once

#include "dataplane/ipc/msg.h"

struct wh_control;

/* Owner: the control core. */
struct wh_paging {
	struct wh_msg_paging told;
	size_t subqueue_bytes_max; /* that one queue may keep, however much is free; 0 for no limit
				    */
};

/* The store calls these: once it has been read, and once every shard has its queues. */
void wh_paging_start(struct wh_control *control, size_t block_bytes, size_t subqueue_bytes_max);
void wh_paging_on_restored(struct wh_control *control);

/* Tells the shards how much they may keep in memory, if that has changed by much. */
void wh_paging_share_memory(struct wh_control *control, size_t used_bytes);
