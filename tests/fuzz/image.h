/* A data directory as a series of steps, without the lengths, positions and checksums that a
 * mutation would only break. Those are filled in when it is written to a disk. */
#pragma once

#include "tests/fuzz/disk.h"

void image_to_disk(struct wh_bytes steps, struct disk *disk);

/* Adds the steps for a sound directory to `seed`. */
void image_from_disk(const struct disk *disk, bool with_tallies);
