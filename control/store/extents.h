/* Changes to a subqueue's extents. Each keeps the totals of segment, subqueue and index right. */
#pragma once

#include "control/store/index.h"

/* It must overlap no other. Takes its bitmap. */
void wh_extent_insert(struct wh_index *index, struct wh_index_subqueue *subqueue,
		      struct wh_extent extent);

/* Drops the messages of up to so many extents, from the first on. Returns how many it met. */
size_t wh_extents_drop(struct wh_index *index, struct wh_index_subqueue *subqueue, uint64_t first,
		       uint64_t end, size_t extents_max);

/* Puts it in the place of those that it overlaps, with just those numbers live that are so in them.
 * Returns false, having changed nothing, if it cannot hold them all. */
bool wh_extents_replace(struct wh_index *index, struct wh_index_subqueue *subqueue,
			struct wh_extent replacement);

/* Notes how much of its record is still needed, which someone has read. */
void wh_extent_measure(struct wh_index *index, struct wh_index_subqueue *subqueue,
		       struct wh_extent *extent, uint64_t live_bytes);

/* Removes the extents that have no persistent message, and notes that in the others, the transient
 * ones are void. */
void wh_extents_drop_transient(struct wh_index *index, struct wh_index_subqueue *subqueue);
