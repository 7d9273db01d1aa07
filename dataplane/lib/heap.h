/* One core's allocator, over address space that it is given once. It takes no lock and makes no
 * system call, works in constant time, and touches a page only when it first hands it out. */
#pragma once

#include "dataplane/lib/bytes.h"

#define WH_HEAP_RANKS 44
#define WH_HEAP_STEPS 16

#define WH_ACCOUNT_BITS 19
#define WH_FIRST_ACCOUNTS 16

/* Every block is charged to the account that was current when it was allocated. Owner: the heap's.
 */
struct wh_account {
	int64_t bytes, seen_bytes;
	uint32_t next_changed; /* its number and 1, or 0 after the last */
	bool is_changed;
};

/* Owner: one core, which alone allocates from it and frees to it. */
struct wh_heap {
	size_t used_bytes;  /* with headers */
	size_t spare_bytes; /* in large free blocks, and perhaps still resident */
	size_t capacity_bytes;
	uint32_t account, account_count, first_changed;
	struct wh_account *accounts;
	struct wh_heap_block *next_look; /* for spare bytes */
	unsigned looked_list;
	uint64_t ranks_in_use;
	uint32_t steps_in_use[WH_HEAP_RANKS];
	struct wh_heap_block *free[WH_HEAP_RANKS][WH_HEAP_STEPS];
	struct wh_account first_accounts[WH_FIRST_ACCOUNTS];
};

/* `memory` is aligned to 16 bytes and outlives the heap. */
void wh_heap_init(struct wh_heap *heap, void *memory, size_t bytes);

/* Forgets every allocation, so that the memory can be put to another use. */
void wh_heap_abandon(void *memory, size_t bytes);

/* Returns uninitialised memory aligned to 16 bytes, or NULL. For sizes that a peer chooses. */
void *wh_heap_try_alloc(struct wh_heap *heap, size_t bytes);

/* These do not fail. The address space is far larger than the memory budget, and work is refused
 * where it enters, long before it runs out. */
void *wh_heap_alloc(struct wh_heap *heap, size_t bytes) __attribute__((returns_nonnull));
void *wh_heap_zalloc(struct wh_heap *heap, size_t bytes) __attribute__((returns_nonnull));

/* The last line of defence: beyond this, whatever can be refused or put off is. */
static inline bool wh_heap_is_overfull(const struct wh_heap *heap)
{
	return heap->used_bytes > heap->capacity_bytes / 2;
}

/* Accepts NULL. */
void wh_heap_free(struct wh_heap *heap, void *memory);

/* Frees `memory` and returns a block of `bytes` that starts with its first `kept_bytes`. */
void *wh_heap_resize(struct wh_heap *heap, void *memory, size_t kept_bytes, size_t bytes)
	__attribute__((returns_nonnull));

/* Up to so many of the spare bytes, whose pages the caller gives back to the system before it next
 * allocates. The heap keeps nothing in them. They may not be aligned. It looks only so far, and may
 * find none. */
struct wh_bytes wh_heap_take_spare(struct wh_heap *heap, size_t bytes);

/* accounts.c */

void wh_heap_open_account(struct wh_heap *heap, uint32_t number);

/* Makes an account the current one, and returns the one that was. */
static inline uint32_t wh_heap_charge(struct wh_heap *heap, uint32_t number)
{
	uint32_t before = heap->account;

	if (number >= heap->account_count)
		wh_heap_open_account(heap, number);
	heap->account = number;
	return before;
}

/* Adds to an account, which need not be for bytes in this heap. */
static inline void wh_heap_book(struct wh_heap *heap, uint32_t number, int64_t bytes)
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

/* Owner: whoever holds it. */
struct wh_account_change {
	uint64_t number;
	int64_t bytes;
};

/* Takes one account's change since it was last taken. Returns false if none has changed. */
bool wh_heap_take_change(struct wh_heap *heap, struct wh_account_change *change);
