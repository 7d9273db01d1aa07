/* A heap's table of accounts. Changed ones form a list, so that idle ones cost a report nothing. */
#include "dataplane/lib/assert.h"
#include "dataplane/lib/heap.h"

void wh_heap_open_account(struct wh_heap *heap, uint32_t number)
{
	uint32_t count = heap->account_count;
	struct wh_account *old = heap->accounts;

	WH_ASSERT(number < wh_bit(WH_ACCOUNT_BITS));
	while (count <= number)
		count *= 2;

	uint32_t current = heap->account;

	heap->account = 0; /* which is always open, so the allocation does not come back here */
	struct wh_account *larger = wh_heap_zalloc(heap, count * sizeof(*larger));

	heap->account = current;
	heap->accounts = memcpy(larger, old, heap->account_count * sizeof(*old));
	heap->account_count = count;
	if (old != heap->first_accounts)
		wh_heap_free(heap, old);
}

bool wh_heap_take_change(struct wh_heap *heap, struct wh_account_change *change)
{
	while (heap->first_changed != 0) {
		struct wh_account *account = &heap->accounts[heap->first_changed - 1];

		*change = (struct wh_account_change){ heap->first_changed - 1,
						      account->bytes - account->seen_bytes };
		heap->first_changed = account->next_changed;
		account->seen_bytes = account->bytes;
		account->is_changed = false;
		if (change->bytes != 0)
			return true;
	}
	return false;
}
