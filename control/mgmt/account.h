/* The memory of the operator's work. Each thread that serves requests has an account. What it holds
 * beyond a fixed allowance is reserved from the budget first, and released when it settles.
 *
 * Whatever grows with a request or with the broker's contents is counted here: buffers (buffer.h)
 * count themselves, and trees of JSON are counted by estimate before they are made. What is small
 * is not, so a status, a purge or a deletion needs no room. */
#pragma once

#include "dataplane/lib/bytes.h"

#define WH_ALLOWANCE_BYTES (2 * WH_MIB)
#define WH_NO_ROOM "the memory budget has no room for this now"

/* The way to the budget. `held_bytes` is what the account would then keep beyond the request at
 * hand, which the budget bounds. Owner: the account. */
struct wh_lender {
	void *context;
	bool (*reserve)(void *context, size_t bytes, size_t held_bytes);
	void (*release)(void *context, size_t bytes);
};

/* For the calling thread, as are all of these. An account that is not open refuses nothing. */
void wh_account_open(struct wh_lender lender);
bool wh_account_is_open(void);

/* False if there is no room. */
bool wh_account_take(size_t bytes);
void wh_account_give(size_t bytes);

/* The same for what is freed before the next wh_account_settle, which gives it back. */
bool wh_account_borrow(size_t bytes);

/* For the end of a request: the budget and the system get back what is free. */
void wh_account_settle(void);

/* The rows of a listing are gathered by another thread, and control reserves for them as it sends
 * them. The first two tell control where the account stands, and the third takes the rows over. */
size_t wh_account_spare_bytes(void);
size_t wh_account_held_bytes(void);
void wh_account_adopt(size_t bytes, size_t reserved_bytes);
