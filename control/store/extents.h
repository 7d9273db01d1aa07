/* How catalog.c changes a lane's extents. Each of these keeps the files' live bytes right. */
#pragma once

#include "control/store/catalog.h"

/* It must lie beyond the others. Takes its bitmap. */
void wh_lane_append(struct wh_lane *lane, struct wh_heap *heap, struct wh_extent extent);

void wh_lane_drop(struct wh_lane *lane, struct wh_heap *heap, uint64_t first, uint64_t end);

/* Puts it in the place of those that it overlaps, with just those numbers live that are so in them.
 * Returns false, having changed nothing, if it cannot hold them all. */
bool wh_lane_replace(struct wh_lane *lane, struct wh_heap *heap, struct wh_extent heir);

/* Leaves a hole, so that a walk can go on from it. Trim the lane afterwards. */
void wh_lane_remove(struct wh_lane *lane, struct wh_heap *heap, struct wh_extent *extent);
void wh_lane_trim(struct wh_lane *lane, struct wh_heap *heap);
