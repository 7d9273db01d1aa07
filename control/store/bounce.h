/* Writes a block whose huge body lies in a blob, through a small aligned buffer. */
#pragma once

#include "control/store/private.h"

/* Takes the place of submitting the writer's request, whose last piece is the front of this block.
 * The request is submitted once the rest is written, or else is done with the error. */
void wh_bounce_write(struct wh_store *store, struct wh_block *block);
