/* Backups that run beside the crash clients. */
#pragma once

#include <stdbool.h>

/* Perhaps begins a backup, or copies its next file, which must be as it was at the snapshot.
 * Returns true at the moment when a snapshot is taken. */
bool backup_step(void);

/* Replaces all files of the disk by those of the latest snapshot. */
void backup_restore(void);
