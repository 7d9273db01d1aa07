/* The boots at the start of some crash runs, in which another program keeps the disk full. */
#pragma once

#include <stdbool.h>

/* Call it before the first fork. */
void disk_hog_start(void);

/* Plays one boot of a broker that has just started. The caller ends that boot. */
void disk_hog_play(void);

/* From now on the broker may close this test's clients. */
void disk_hog_expect_stop(void);

bool disk_hog_has_begun(void);
bool disk_hog_is_over(void);
