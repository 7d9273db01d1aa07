/* How much of its queues each shard may keep in memory, before it leaves the rest to the store. */
#include "control/admission/admission.h"

#define BUSY_BLOCKS 4

/* Watermarks, in sixteenths of the budget. */
#define IDLE_BELOW 8
#define RECLAIM_FROM 9
#define BUSY_BELOW 11

/* Divisors of the budget, for the fields of struct wh_msg_paging. */
#define UNACKED_SHARE 8
#define WAITING_SHARE 16
#define READING_SHARE 32

static void broadcast(struct wh_admission *admission)
{
	WH_FOR_EACH_BIT(core, wh_control_all_cores(admission->base))
		WH_SEND(admission->ipc, core, WH_MSG_PAGING, admission->paging.sent);
}

void wh_paging_start(struct wh_admission *admission, size_t subqueue_bytes_max)
{
	size_t budget = admission->budget->limit_bytes, cores = wh_ipc_data_cores(admission->ipc);
	size_t bytes_max = subqueue_bytes_max > 0 ? subqueue_bytes_max : SIZE_MAX;

	admission->paging = (struct wh_paging){
		{ .unacked_limit_bytes = budget / UNACKED_SHARE,
		  .waiting_bytes = WH_MIN(budget / WAITING_SHARE / cores, bytes_max),
		  .reading_bytes = budget / READING_SHARE / cores,
		  .block_bytes = wh_store_status(admission->store).block_bytes },
		subqueue_bytes_max,
	};
	broadcast(admission);
}

void wh_paging_on_restored(struct wh_admission *admission)
{
	admission->paging.sent.restored = true;
	broadcast(admission);
}

/* Returns a subqueue's share: half of what is left below the ceiling. So the first long queue gets
 * a good part of the memory, and any number of queues together stay below the ceiling. */
static size_t share_below(const struct wh_paging *paging, size_t ceiling_bytes, size_t used_bytes)
{
	size_t bytes = (ceiling_bytes - WH_MIN(used_bytes, ceiling_bytes)) / 2;

	if (bytes < paging->sent.block_bytes / 16)
		return 0;
	return paging->subqueue_bytes_max > 0 ? WH_MIN(bytes, paging->subqueue_bytes_max) : bytes;
}

static bool differs(size_t sent, size_t actual)
{
	return actual < sent - sent / 4 || actual > sent + sent / 2;
}

void wh_paging_update(struct wh_admission *admission)
{
	struct wh_paging *paging = &admission->paging;
	size_t used_bytes = wh_budget_used(admission->budget) + admission->pending_body_bytes;
	size_t sixteenth = wh_admission_watermark(admission) / 16;
	size_t busy_ceiling_bytes = admission->budget->limit_bytes / 16 * BUSY_BELOW;
	size_t idle_bytes = share_below(paging, IDLE_BELOW * sixteenth, used_bytes);
	size_t busy_share_bytes = share_below(paging, busy_ceiling_bytes, used_bytes);
	size_t busy_bytes = WH_MAX(
		idle_bytes, WH_MIN(busy_share_bytes, BUSY_BLOCKS * paging->sent.block_bytes));
	bool reclaims =
		paging->subqueue_bytes_max > 0 ||
		used_bytes >= (paging->sent.reclaims ? IDLE_BELOW : RECLAIM_FROM) * sixteenth;

	if (reclaims == paging->sent.reclaims && !differs(paging->sent.idle_bytes, idle_bytes) &&
	    !differs(paging->sent.busy_bytes, busy_bytes))
		return;
	paging->sent.reclaims = reclaims;
	paging->sent.idle_bytes = idle_bytes;
	paging->sent.busy_bytes = busy_bytes;
	broadcast(admission);
}
