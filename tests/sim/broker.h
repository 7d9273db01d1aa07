/* The real broker's roles, wired together as in control/cmd/wirehare. An idle role sleeps until it
 * is notified or a timer or a frame is due, so a lost wake-up shows as a stalled run. */
#pragma once

#include "dataplane/ipc/ring.h"

/* When a data core last had no room for dead letters, in memory or on disk; or 0. */
extern uint64_t broker_no_room_us;

void broker_start(void);

/* Fails the run if this log or error text reports damage, other than an injected read error. */
void broker_check_report(struct wh_bytes text);

/* A full disk may refuse a new durable object, and no script can go on from that. If this text
 * reports such a refusal, a stress run ends. It passes only if a fault has just filled the disk. */
void broker_check_refusal(struct wh_bytes text);

/* Returns false if the store refuses to open. Without a disk error, that fails the run. */
bool broker_open_store(void);

/* For a call from outside the control core, which wakes that core. */
struct wh_store *broker_store(void);

/* Roles are numbered as their IPC endpoints are. */
unsigned broker_roles(void);
struct wh_ipc *broker_mgmt_ipc(void);

/* When the role next needs a poll, or WH_NEVER. */
uint64_t broker_due_us(unsigned role);

void broker_poll(unsigned role);

/* Hides one of the role's receive rings for a while. IPC promises no order between two rings, but
 * since polls run whole and one at a time, only a ring overflow would otherwise reorder them. */
void broker_delay_msg(unsigned role, uint64_t until_us);

/* Whether every role uses exactly as much memory as at the start, and the store holds nothing but
 * its entries for a few segments. */
bool broker_memory_is_back(void);

/* Whether the files take no more space than an empty store needs, plus `bytes`. */
bool broker_disk_is_within(size_t bytes);

/* Whether memory is at WH_MEMORY_EXHAUSTED, where the broker closes connections that declare
 * something new. */
bool broker_is_exhausted(void);

/* Whether a basic.get sent at `asked_us` may find a paged-out queue empty: after a failed read, or
 * while memory is full, as docs/reference/memory-and-disk.md says. */
bool broker_read_may_fail(uint64_t asked_us);

/* Prints the broker's state, to help explain a failed run. */
void broker_describe(void);

/* Whether the broker has no connection and no queue. */
bool broker_is_empty(void);
bool broker_has_no_connection(void);

/* Deletes the standard exchanges, guest and the default vhost. No client can delete those, and they
 * are all that an empty broker still has in memory. */
void broker_delete_standard_objects(void);

/* Counts the dead letters that have yet to be made or sent. No client can see those. */
uint64_t broker_waiting_dead_letters(void);
