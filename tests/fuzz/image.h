/* A data directory as a series of steps. Lengths, positions and checksums are left out, since a
 * mutation would only break them, and are filled in when the image is written to a disk. */
#pragma once

#include "tests/support/disk.h"

void image_to_disk(struct wh_bytes steps, struct memory_disk *disk);

/* Adds the steps for an undamaged directory to `seed`. */
void image_from_disk(const struct memory_disk *disk, bool with_totals);
