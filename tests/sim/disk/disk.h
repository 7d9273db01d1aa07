/* The simulated disk as one broker sees it. A request takes effect, is synced and is reported done
 * at three separate times, so requests overtake each other and a crash can fall between any two. */
#pragma once

#include "dataplane/io/disk.h"

/* What a request is for, in the order of the events that count them. */
enum chore {
	CHORE_LOGGING,
	CHORE_CLEANING,
	CHORE_CHECKPOINTING,
	CHORE_CREATING,
	CHORE_REMOVING,
	CHORE_READING,
	CHORES
};

/* Called before each step of each request. */
typedef void disk_watch_fn(enum chore chore);

struct wh_disk *disk_start(void);
void disk_watch(disk_watch_fn *watch);

/* When a poll will next find something, or WH_NEVER. What was submitted since the last does not
 * count: it is for the broker to poll again. */
uint64_t disk_due_us(void);

/* While it hangs, no request that is in flight gets any further. */
void disk_hang(bool hangs);

/* When a read was last reported to have failed, or 0. */
uint64_t disk_failed_read_us(void);

/* The process dies, and leaves what is in flight done or not. */
void disk_abandon(void);
