/* When the disk fails or is full. All such trouble passes. */
#pragma once

#include "tests/sim/run.h"

/* For a request that is carried out now, and needs this much more space: 0, -EIO or -ENOSPC. */
int faults_draw(size_t needed_bytes);

/* How many errors there have been. */
uint64_t faults_count(void);

size_t faults_capacity_bytes(void);

/* From now on the disk has this size, and no other trouble. */
void faults_fix_capacity(size_t bytes);

/* From now on no trouble begins by chance. */
void faults_spare(void);

/* Whether somebody else takes all that is free or becomes so. It outlives the broker's process, if
 * the first has been called before the first fork. */
void faults_start(void);
void faults_besiege(bool besieges);
