/* How a lane's extents change. Each of these keeps the sums of files, lane and catalog right. */
#pragma once

#include "control/store/catalog.h"

/* It must overlap no other. Takes its bitmap. */
void wh_subqueue_insert(struct wh_catalog *catalog, struct wh_subqueue *subqueue,
			struct wh_extent extent);

/* Drops the messages of up to so many extents, from the first on. Returns how many it met. */
size_t wh_subqueue_drop(struct wh_catalog *catalog, struct wh_subqueue *subqueue, uint64_t first,
			uint64_t end, size_t extents_max);

/* Puts it in the place of those that it overlaps, with just those numbers live that are so in them.
 * Returns false, having changed nothing, if it cannot hold them all. */
bool wh_subqueue_replace(struct wh_catalog *catalog, struct wh_subqueue *subqueue,
			 struct wh_extent heir);

/* Notes how much of its record is still needed, which someone has read. */
void wh_extent_measure(struct wh_catalog *catalog, struct wh_subqueue *subqueue,
		       struct wh_extent *extent, uint64_t live_bytes);

/* Removes the extents that have no persistent message, and notes that in the others, the transient
 * ones are void. */
void wh_subqueue_void_transient(struct wh_catalog *catalog, struct wh_subqueue *subqueue);
