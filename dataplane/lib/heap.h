/* A per-core allocator over a fixed range of address space. It takes no lock, makes no system call,
 * works in bounded time, and touches a page only when it first hands that page out. */
#pragma once

#include "dataplane/lib/bytes.h"

#define WH_HEAP_RANKS 44
#define WH_HEAP_STEPS 16
#define WH_HEAP_CACHED_SIZES 288 /* in steps of 16 bytes */

#define WH_ACCOUNT_BITS 19
#define WH_FIRST_ACCOUNTS 16

/* Each block is charged to the account that was current at its allocation. Owner: the heap. */
struct wh_account {
	int64_t bytes, seen_bytes; /* now, and at the last wh_heap_take_change */
	uint32_t next_changed;     /* the next changed account's number + 1, or 0 */
	bool is_changed;
};

/* Owner: one core, which alone allocates from it and frees to it. */
struct wh_heap {
	size_t used_bytes;  /* including block headers */
	size_t spare_bytes; /* in large free blocks, and perhaps still resident */
	size_t capacity_bytes;
	uint32_t account, account_count, first_changed;
	struct wh_account *accounts;
	struct wh_heap_block *scan_block; /* where wh_heap_take_spare continues */
	unsigned scan_list;
	size_t cached_count, cached_bytes;
	struct wh_heap_block *cached[WH_HEAP_CACHED_SIZES]; /* freed, but not yet merged */
	uint64_t ranks_in_use;
	uint32_t steps_in_use[WH_HEAP_RANKS];
	struct wh_heap_block *free[WH_HEAP_RANKS][WH_HEAP_STEPS];
	struct wh_account first_accounts[WH_FIRST_ACCOUNTS];
};

/* `memory` is aligned to 16 bytes and outlives the heap. */
void wh_heap_init(struct wh_heap *heap, void *memory, size_t bytes);

/* Forgets every allocation, so that the memory can be put to another use. */
void wh_heap_abandon(void *memory, size_t bytes);

/* Returns uninitialised memory aligned to 16 bytes, or NULL. Use it for sizes that peers choose. */
void *wh_heap_try_alloc(struct wh_heap *heap, size_t bytes);

/* These two never return NULL. The address space is far larger than the memory budget, and flow
 * control refuses new work long before the space runs out. */
void *wh_heap_alloc(struct wh_heap *heap, size_t bytes) __attribute__((returns_nonnull));
void *wh_heap_zalloc(struct wh_heap *heap, size_t bytes) __attribute__((returns_nonnull));

/* The last line of defence: while this holds, callers refuse or defer all the work they can. */
static inline bool wh_heap_is_overfull(const struct wh_heap *heap)
{
	return heap->used_bytes > heap->capacity_bytes / 2;
}

/* Accepts NULL. */
void wh_heap_free(struct wh_heap *heap, void *memory);

/* Frees `memory` and returns a block of `bytes` that starts with its first `kept_bytes`. */
void *wh_heap_resize(struct wh_heap *heap, void *memory, size_t kept_bytes, size_t bytes)
	__attribute__((returns_nonnull));

/* Returns spare memory within one page of that size, which the caller gives back to the kernel
 * before it next allocates. The range holds no heap data, and may be a part of the page. The search
 * is bounded, so the result can be empty even if there are spare bytes. */
struct wh_bytes wh_heap_take_spare(struct wh_heap *heap, size_t page_bytes);

/* Grows the table of accounts to include this one. */
void wh_heap_open_account(struct wh_heap *heap, uint32_t number);

/* Makes an account the current one, and returns the previous one. */
static inline uint32_t wh_heap_charge(struct wh_heap *heap, uint32_t number)
{
	uint32_t before = heap->account;

	if (number >= heap->account_count)
		wh_heap_open_account(heap, number);
	heap->account = number;
	return before;
}

/* Adds to an account's balance. The bytes need not be in this heap. */
static inline void wh_heap_adjust(struct wh_heap *heap, uint32_t number, int64_t bytes)
{
	if (number >= heap->account_count)
		wh_heap_open_account(heap, number);

	struct wh_account *account = &heap->accounts[number];

	account->bytes += bytes;
	if (account->is_changed)
		return;
	account->is_changed = true;
	account->next_changed = heap->first_changed;
	heap->first_changed = number + 1;
}

static inline int64_t wh_heap_balance(const struct wh_heap *heap, uint32_t number)
{
	return number < heap->account_count ? heap->accounts[number].bytes : 0;
}

struct wh_account_change {
	uint64_t number;
	int64_t bytes;
};

/* Takes one account's change since the last time. Returns false if no account has changed. The
 * changed accounts form a list, so the many idle ones cost nothing. */
bool wh_heap_take_change(struct wh_heap *heap, struct wh_account_change *change);
