/* The positions of a stream's named consumers. The stream's shard moves each as acks come, and
 * reports it. Here it is stored, as a meta record, until the operator or the stream removes it. */
#pragma once

#include "control/meta/queue.h"

#define WH_POSITIONS_MAX 4096 /* in one stream */

/* Owner: the control core. */
struct wh_meta_position {
	struct wh_named key; /* the queue's id, and then the name */
	struct wh_bytes name;
	struct wh_meta_queue *queue;
	struct wh_msg_position state;
	uint64_t store_id;
	struct wh_timer timer; /* runs while `state` waits to be stored */
	size_t consumer_count;
	wh_id active_consumer;
	struct wh_list link, registry_link;
	uint8_t storage[];
};

struct wh_meta_position *wh_meta_position_find(const struct wh_meta_queue *queue,
					       struct wh_bytes name);

/* The name must be new, and the stream below WH_POSITIONS_MAX. The position has no offset yet. */
struct wh_meta_position *wh_meta_position_create(struct wh_meta_queue *queue, struct wh_bytes name);

/* Sets the offset, here and on the shard, and stores it. A consumer goes on from there. */
void wh_meta_position_move(struct wh_meta_position *position, uint64_t offset);

/* Stores the position now if it is waiting to be. */
void wh_meta_position_flush(struct wh_meta_position *position);

/* The position must have no consumers. */
void wh_meta_position_delete(struct wh_meta_position *position);

/* `queues` has those that were restored, by store id. */
void wh_meta_position_restore(struct wh_meta *meta, const struct wh_idmap *queues,
			      struct wh_bytes table, uint64_t store_id);

void wh_meta_position_on_report(struct wh_meta *meta, const struct wh_msg_position *msg);
