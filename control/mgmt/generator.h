/* The rest of a long reply, whose text is written only as fast as it is sent. */
#pragma once

#include "control/mgmt/buffer.h"

/* It starts the struct of whatever writes the text. Owner: whoever holds it. */
struct wh_generator {
	/* Adds a little, such as a row. False if that was the end. */
	bool (*write)(struct wh_generator *generator, struct wh_buffer *out);
	void (*destroy)(struct wh_generator *generator);
};

/* Leaves it NULL, which it may be already. */
static inline void wh_generator_end(struct wh_generator **generator)
{
	if (*generator != NULL)
		(*generator)->destroy(*generator);
	*generator = NULL;
}

/* Tops up `out`, and ends the generator if that was all or `out` has failed. Until then the last
 * byte must not be sent, since it may be a comma that is taken back. */
static inline void wh_generator_fill(struct wh_generator **generator, struct wh_buffer *out)
{
	while (*generator != NULL && out->size < WH_BUFFER_SMALL_BYTES / 2) {
		if (!(*generator)->write(*generator, out) || out->failed)
			wh_generator_end(generator);
	}
}
