/* The bodies of IPC messages for the memory and disk budget, its alarms, and vhost limits. */
#pragma once

#include "dataplane/ipc/credit.h"
#include "dataplane/ipc/ring.h"

/* RESERVE asks for memory for a large body, and RESERVED grants the same number of bytes. A
 * RESERVED of 0 bytes may come first, to say that the connection is blocked meanwhile. */
struct wh_msg_reserve {
	wh_id conn;
	uint64_t bytes;
	bool in_transaction; /* so the connection's memory is freed only if it can continue */
};

/* The tail is a struct wh_account_change for each of the core's accounts that has changed. */
struct wh_msg_usage {
	uint64_t memory_bytes;    /* without the bodies that have a reservation */
	uint64_t unwritten_bytes; /* in the WAL buffer */
	struct wh_cost spent, released;
	struct wh_cost wanted; /* unless this is zero, a BUDGET_GRANT answers */
};

struct wh_msg_budget_grant {
	struct wh_cost granted;
	struct wh_cost grantable; /* the largest grant that the core could get now */
	struct wh_cost overdraft;
	struct wh_cost usual; /* a core that holds over twice this much gives back the excess */
};

/* Each level adds to the effects of the one before. */
enum wh_memory_level {
	WH_MEMORY_OK,
	WH_MEMORY_ALARM,     /* the alarm is raised */
	WH_MEMORY_CRITICAL,  /* little is buffered for each connection */
	WH_MEMORY_FULL,      /* without a store, dead-lettering waits */
	WH_MEMORY_EXHAUSTED, /* all other work that takes memory waits or is refused */
};

enum wh_disk_level {
	WH_DISK_OK,
	WH_DISK_ALARM,     /* the disk is low on space, or failing */
	WH_DISK_EXHAUSTED, /* dead-lettering waits too */
};

/* Why a vhost's publishers are blocked. */
enum wh_block_reason {
	WH_NOT_BLOCKED,
	WH_BLOCKED_FOR_MEMORY,
	WH_BLOCKED_FOR_DISK,
	WH_BLOCKED_FOR_BYTES,
	WH_BLOCKED_FOR_RATE,
	WH_BLOCKED_FOR_COPIES,
	WH_BLOCKED_SILENTLY, /* while the broker makes room; clients are not told */
};

/* The reasons as connection.blocked gives them. */
static const char *const wh_block_reason_names[] = { "",
						     "low on memory",
						     "low on disk",
						     "virtual host is over max-bytes",
						     "virtual host is over max-publish-rate",
						     "too few copies",
						     "" };

/* Returns the first reason that clients are told about; failing that, a silent one. */
static inline enum wh_block_reason wh_block_reason_merge(enum wh_block_reason a,
							 enum wh_block_reason b)
{
	return a == WH_NOT_BLOCKED || (a == WH_BLOCKED_SILENTLY && b != WH_NOT_BLOCKED) ? b : a;
}

struct wh_msg_memory_level {
	enum wh_memory_level level;
	enum wh_disk_level disk_level;
	enum wh_block_reason block_reason; /* applies to every vhost */
	bool reservation_pending;          /* a large body waits for memory */
	bool is_backlogged; /* much is waiting to be written, or the store is behind */
};

/* A vhost was created, changed or deleted. */
struct wh_msg_tenant {
	wh_id vhost;
	uint32_t number;
	enum wh_block_reason block_reason;
	bool is_limited; /* so its publishers need a quota */
	bool has_new_limits, is_gone;
};

/* QUOTA_REQUEST gives the publishes that the core has left, which may be negative. QUOTA_GRANT adds
 * to those, and sets the bytes that the vhost may now publish on that core. */
struct wh_msg_quota {
	wh_id vhost;
	uint32_t number;
	int64_t bytes, publishes;
};
