/* The rules that keep a cluster from losing a confirmed message, or queueing it twice.
 * docs/internals/replication.md explains each. In the broker every rule holds. The simulator links
 * its own wh_rule_holds in place of rule.c, and waives one rule at a time, to prove that it would
 * notice the loss. */
#pragma once

#include <stdbool.h>

#define WH_RULES(RULE)                                                                            \
	RULE(WHOLE_SET, "whole-set")       /* a commit waits for every node of the in-sync set */ \
	RULE(MIN_COPIES, "min-copies")     /* and the set must have min_copies nodes */           \
	RULE(SHRINK_LATE, "shrink-late")   /* a node is awaited until etcd has dropped it */      \
	RULE(GROW_EARLY, "grow-early")     /* and from the moment that etcd is asked to add it */ \
	RULE(SET_ONLY, "set-only")         /* only a node of the set campaigns */                 \
	RULE(JOINING, "joining")           /* a partial copy is marked, and has a new id */       \
	RULE(NEW_EPOCH, "new-epoch")       /* each primary writes segments of its own */          \
	RULE(OLD_EPOCH, "old-epoch")       /* a standby refuses the primary of an older epoch */  \
	RULE(SYNC_FIRST, "sync-first")     /* a node syncs its WAL before it reports its end */   \
	RULE(HEAR_OTHERS, "hear-others")   /* a new primary hears the others before it writes */  \
	RULE(LATEST_WAL, "latest-wal")     /* and yields to one whose WAL ends later */           \
	RULE(KEEP_WHOLE, "keep-whole")     /* it marks no copy that may have the last commit */   \
	RULE(WITNESSES, "witnesses")       /* a restore hears enough nodes to find the latest */  \
	RULE(OPENED_FIRST, "opened-first") /* nothing is freed until the OPENED is committed */   \
	RULE(KEEP_IDS, "keep-ids")         /* a new primary knows the ids of what was queued */   \
	RULE(CHECKPOINT_FIRST, "checkpoint-first") /* a standby's checkpoint precedes removals */

enum wh_rule {
#define RULE(constant, name) WH_RULE_##constant,
	WH_RULES(RULE)
#undef RULE
};

bool wh_rule_holds(enum wh_rule rule);
