/* The real broker's roles, put together as control/cmd/wirehare does it. A role that finds nothing
 * to do sleeps until it is notified or a timer or a frame is due, so a lost wake-up shows as a
 * stall. */
#pragma once

#include "dataplane/ipc/ring.h"

void broker_start(void);

/* Fails the run if these words of the broker's speak of damage, other than a read that failed. */
void broker_check_report(struct wh_bytes text);

/* Returns false if it was refused, which only an error of the disk's excuses. */
bool broker_open_store(void);

/* Roles have the numbers that the post gives them. */
unsigned broker_roles(void);
struct wh_ipc *broker_admin_post(void);

/* When the role next wants a turn, or WH_NEVER. */
uint64_t broker_due_us(unsigned role);

void broker_turn(unsigned role);

/* Hides one of the role's FIFOs from it for a while. No order is promised between two FIFOs, but
 * with whole turns taken one after another, only an overflow would otherwise show that. */
void broker_delay_msg(unsigned role, uint64_t until_us);

/* Whether every role uses exactly as much memory as at the start, and the store has nothing left
 * but its record of a few files. */
bool broker_memory_is_back(void);

/* Whether the files take no more space than an empty store needs, and so many bytes. */
bool broker_disk_is_within(size_t bytes);

/* Whether it is beyond the second threshold, where it closes whoever declares something new. */
bool broker_is_exhausted(void);

/* Whether a get that was sent at this time may find nothing in a queue that is paged out, because a
 * read has failed. */
bool broker_may_not_load(uint64_t asked_us);

/* Prints its state, for a run that has stalled. */
void broker_describe(void);

/* Whether it has no connection and no queue. */
bool broker_is_deserted(void);

/* The standard exchanges, guest and the default virtual host. No client may delete those, and they
 * are all that a deserted broker still has in memory. */
void broker_delete_standard_objects(void);
