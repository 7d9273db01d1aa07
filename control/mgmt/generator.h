/* A generator produces a long reply piece by piece, only as fast as the reply is sent. */
#pragma once

#include "control/mgmt/buffer.h"

/* Embedded in the struct that holds the reply's state. Owner: the thread that sends the reply. */
struct wh_generator {
	/* Appends a small piece, such as a row. Returns false after the last piece. */
	bool (*write)(struct wh_generator *generator, struct wh_buffer *out);
	void (*destroy)(struct wh_generator *generator);
};

/* Destroys the generator, if there is one, and clears the pointer. */
static inline void wh_generator_end(struct wh_generator **generator)
{
	if (*generator != NULL)
		(*generator)->destroy(*generator);
	*generator = NULL;
}

/* Refills `out`. Returns true if this call has ended the generator, because it was done or `out`
 * has failed. Until then, hold back the last byte: it may be a comma that is yet to be removed. */
static inline bool wh_generator_fill(struct wh_generator **generator, struct wh_buffer *out)
{
	while (*generator != NULL && out->size < WH_BUFFER_SMALL_BYTES / 2) {
		if (!(*generator)->write(*generator, out) || out->failed) {
			wh_generator_end(generator);
			return true;
		}
	}
	return false;
}
