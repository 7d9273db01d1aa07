/* Counts how often the seeds of one command reach the paths that crash runs must cover. */
#pragma once

#include "dataplane/lib/macros.h"

#define EVENTS(X)                                                        \
	X(POWER_CUT, "power cuts")                                       \
	X(KILL, "kills")                                                 \
	X(CLEAN_STOP, "clean stops")                                     \
	X(CRASH_OPENING, "crashes while opening")                        \
	X(CRASH_STOPPING, "crashes while stopping")                      \
	X(CRASH_APPENDING, "crashes in a write to the WAL")              \
	X(CRASH_COMPACTING, "crashes in a write of the compactor")       \
	X(CRASH_CHECKPOINTING, "crashes in a checkpoint")                \
	X(CRASH_CREATING, "crashes in the creation of a segment")        \
	X(CRASH_REMOVING, "crashes in a removal")                        \
	X(CRASH_READING, "crashes in a read")                            \
	X(APPENDING, "writes to the WAL")                                \
	X(COMPACTING, "writes of the compactor")                         \
	X(CHECKPOINTING, "requests for checkpoints")                     \
	X(CREATING, "creations of segments")                             \
	X(REMOVING, "removals")                                          \
	X(READING, "reads")                                              \
	X(COMPUTING, "computations")                                     \
	X(ZERO_FILL, "writes with zeroes ahead")                         \
	X(OVERWRITING, "writes over an earlier segment's block")         \
	X(CHECK, "checks of a store with such blocks")                   \
	X(FAULT, "injected errors")                                      \
	X(DISK_FULL, "requests that found the disk full")                \
	X(BLOCKED, "publishers blocked")                                 \
	X(DISK_ALARM, "backlogs that filled the disk")                   \
	X(DISK_HOG, "backlogs drained on a disk that others kept full")  \
	X(REFUSED_START, "starts refused after an error")                \
	X(SECTOR_LOST, "sectors lost or garbled")                        \
	X(RENAME_LOST, "changes to the directory lost")                  \
	X(SURVIVOR, "messages delivered after a restart")                \
	X(DEAD_SURVIVOR, "dead letters delivered after a restart")       \
	X(EXPIRED, "messages found to have expired")                     \
	X(OVERFLOWED, "messages found to have been dropped")             \
	X(COUNTED_SURVIVOR, "counts delivered after a restart")          \
	X(POISON, "dead letters for the delivery limit")                 \
	X(SPOOLED, "dead letters sent at least once")                    \
	X(DEFERRED, "polls with deferred dead letters")                  \
	X(DUE_ON_DISK, "polls with retries or delayed messages on disk") \
	X(DELAYED_SURVIVOR, "delayed messages from an earlier boot")     \
	X(BACKUP, "backups copied to their end")                         \
	X(BACKUP_DROPPED, "backups that the store dropped")              \
	X(RESTORE, "boots from a backup")                                \
	X(COMMIT, "commits")                                             \
	X(PURGE, "purges")                                               \
	X(DELETE, "deletions")

enum event {
#define X(name, text) EVENT_##name,
	EVENTS(X)
#undef X
	EVENT_COUNT
};

/* Call it before the first fork. */
void coverage_start(void);

void cover(enum event event);

/* Prints the counts, and returns whether none is 0. */
bool coverage_report(void);
