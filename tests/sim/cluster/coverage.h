/* Counts how often the seeds of one command reach the paths that cluster runs must cover. */
#pragma once

#include "dataplane/lib/macros.h"

#define PATHS(X)                                                       \
	X(COMMIT, "commits")                                           \
	X(CONFIRM, "confirms")                                         \
	X(REPUBLISH, "messages published again")                       \
	X(DUPLICATE, "copies dropped as duplicates")                   \
	X(RESUMED, "stream consumers resumed past offset 0")           \
	X(GATHERING, "polls while a stream was being gathered")        \
	X(REDELIVERY, "messages delivered again")                      \
	X(DEFINITION, "declarations and deletions verified")           \
	X(AUDIT, "images of a disk recovered")                         \
	X(TAKEOVER, "takeovers")                                       \
	X(TAIL_DROPPED, "takeovers that dropped an uncommitted write") \
	X(YIELD, "candidates that yielded to a later WAL")             \
	X(STALE_EPOCH, "primaries refused for their epoch")            \
	X(DOUBT, "primaries that heard neither etcd nor their set")    \
	X(HANDOVER, "handovers for a bad disk or client link")         \
	X(JOIN, "joins begun")                                         \
	X(CAUGHT_UP, "joins completed")                                \
	X(SHRINK, "nodes dropped from the set")                        \
	X(TOO_FEW, "alarms for too few copies")                        \
	X(ALONE, "commits with one copy")                              \
	X(FOUNDED_ON_DATA, "clusters founded on a lone store")         \
	X(RESTORE, "restores")                                         \
	X(CLEAN_CLOSE, "stores closed by a stop or a switchover")      \
	X(SWITCHOVER, "switchovers")                                   \
	X(MIN_COPIES, "changes of min_copies")                         \
	X(KILL, "kills")                                               \
	X(POWER_CUT, "power cuts")                                     \
	X(CRASH_BLOCKED, "crashes in a blocking call")                 \
	X(CRASH_JOINING, "crashes while joining")                      \
	X(CRASH_CANDIDATE, "crashes while taking over")                \
	X(DISK_RETRY, "restarts after a disk error")                   \
	X(DISK_WIPE, "disks wiped")                                    \
	X(DISK_ROLLBACK, "disks rolled back")                          \
	X(DISK_DAMAGE, "last writes damaged")                          \
	X(ETCD_ROLLBACK, "records rolled back")                        \
	X(LATE_SWAP, "swaps that took effect after their timeout")     \
	X(HALF_OPEN, "half-open links reset")                          \
	X(CHECKPOINT, "checkpoints installed on a standby")            \
	X(REMOVAL, "segments removed on a standby")                    \
	X(COMPACTION, "writes of the compactor")                       \
	X(RECYCLING, "segments recycled")                              \
	X(STANDBY_RECYCLING, "segments recycled on a standby")         \
	X(STANDBY_ZERO_FILL, "writes with zeroes on a standby")        \
	X(BOUNCE, "writes through the bounce buffer")

enum path {
#define X(name, text) PATH_##name,
	PATHS(X)
#undef X
	PATH_COUNT
};

/* Call it before the first fork. */
void paths_start(void);

void reach(enum path path);

/* Prints the counts, and returns whether none is 0. */
bool paths_report(void);
