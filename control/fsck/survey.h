/* The first half of check_store: reads all of a store, notes its damage, and arrives at a catalog
 * of what it should hold. That is the broker's own if the broker would start, and else rebuilt. */
#pragma once

#include "control/fsck/damage.h"
#include "control/fsck/walk.h"
#include "control/store/recovery.h"

/* Owner: wirehare-ctl's one thread. All of its memory goes with its heap. */
struct wh_survey {
	struct wh_disk *disk;
	struct wh_heap *heap;
	struct wh_damages damages;
	struct wh_recovery recovery;
	struct wh_index catalog;
	struct wh_file_end *ends; /* of each of the recovery's files; 0 if it is not in use */
	bool checkpoint_is_sound; /* if not, old files may bring back what was acked or deleted */
	bool is_rebuilt;
};

void wh_survey_init(struct wh_survey *survey, struct wh_disk *disk, struct wh_heap *heap);

/* Returns how recovery ended, which knows nothing of damage to the log before the checkpoint. */
enum wh_recovery_outcome wh_survey_run(struct wh_survey *survey);

/* Replaces the catalog with one made of every sound record. In doubt it keeps a message, and it
 * takes all to have been delivered. What is known to be lost gets extents that cannot be read. */
void wh_survey_rebuild(struct wh_survey *survey);

static inline struct wh_walk wh_survey_walk(const struct wh_survey *survey, void *context)
{
	return (struct wh_walk){ survey->disk, survey->heap, survey->catalog.store,
				 .context = context };
}
