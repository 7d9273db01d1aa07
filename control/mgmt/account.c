#include "control/mgmt/account.h"

#include <malloc.h>

#define STEP_BYTES (256 * WH_KIB)

/* A request may borrow so much even if others hold the whole allowance. */
#define PETTY_BYTES (256 * WH_KIB)

static _Thread_local struct {
	struct wh_lender lender;
	size_t held_bytes, borrowed_bytes, reserved_bytes;
} account;

void wh_account_open(struct wh_lender lender)
{
	account.lender = lender;
}

bool wh_account_is_open(void)
{
	return account.lender.reserve != NULL;
}

static size_t in_steps(size_t bytes)
{
	return (bytes + STEP_BYTES - 1) / STEP_BYTES * STEP_BYTES;
}

static size_t excess(size_t bytes, size_t over)
{
	return bytes - WH_MIN(bytes, over);
}

static bool cover(size_t held_bytes, size_t borrowed_bytes)
{
	size_t lacking = in_steps(excess(held_bytes + excess(borrowed_bytes, PETTY_BYTES),
					 WH_ALLOWANCE_BYTES + account.reserved_bytes));

	if (lacking > 0 && wh_account_is_open()) {
		if (!account.lender.reserve(account.lender.context, lacking, held_bytes))
			return false;
		account.reserved_bytes += lacking;
	}
	account.held_bytes = held_bytes;
	account.borrowed_bytes = borrowed_bytes;
	return true;
}

bool wh_account_take(size_t bytes)
{
	return cover(account.held_bytes + bytes, account.borrowed_bytes);
}

void wh_account_give(size_t bytes)
{
	account.held_bytes -= bytes;
}

bool wh_account_borrow(size_t bytes)
{
	if (account.borrowed_bytes + bytes > PETTY_BYTES)
		return cover(account.held_bytes, account.borrowed_bytes + bytes);
	account.borrowed_bytes += bytes;
	return true;
}

void wh_account_settle(void)
{
	size_t surplus = excess(account.reserved_bytes,
				in_steps(excess(account.held_bytes, WH_ALLOWANCE_BYTES)));

	/* malloc keeps the pages of small blocks unless it is asked for them. */
	if (surplus > 0 || account.borrowed_bytes > PETTY_BYTES)
		malloc_trim(0);
	account.borrowed_bytes = 0;
	account.reserved_bytes -= surplus;
	if (surplus > 0)
		account.lender.release(account.lender.context, surplus);
}

size_t wh_account_spare_bytes(void)
{
	return excess(WH_ALLOWANCE_BYTES + account.reserved_bytes,
		      account.held_bytes + excess(account.borrowed_bytes, PETTY_BYTES));
}

size_t wh_account_held_bytes(void)
{
	return account.held_bytes;
}

void wh_account_adopt(size_t bytes, size_t reserved_bytes)
{
	account.held_bytes += bytes;
	account.reserved_bytes += reserved_bytes;
}
