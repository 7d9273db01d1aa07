#include "control/core/paging.h"

#include "control/core/control.h"

#define BUSY_BLOCKS 4

/* In sixteenths of the budget. */
#define IDLE_BELOW 8
#define RECLAIM_FROM 9
#define BUSY_BELOW 11

#define HOARD_SHARE 8
#define WAITING_SHARE 16
#define READING_SHARE 32

static void tell_shards(struct wh_control *control)
{
	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		WH_SEND(control->ipc, core, WH_MSG_PAGING, control->paging.told);
}

void wh_paging_start(struct wh_control *control, size_t block_bytes, size_t subqueue_bytes_max)
{
	size_t budget = control->settings.memory_bytes, cores = wh_ipc_data_cores(control->ipc);
	size_t most = subqueue_bytes_max > 0 ? subqueue_bytes_max : SIZE_MAX;

	control->paging = (struct wh_paging){
		{ .hoard_bytes = budget / HOARD_SHARE,
		  .waiting_bytes = WH_MIN(budget / WAITING_SHARE / cores, most),
		  .reading_bytes = budget / READING_SHARE / cores,
		  .block_bytes = block_bytes },
		subqueue_bytes_max,
	};
	tell_shards(control);
}

void wh_paging_on_restored(struct wh_control *control)
{
	control->paging.told.restored = true;
	tell_shards(control);
}

/* Half of what is left below the ceiling. So the first long queue gets a good part of the memory,
 * and any number of them together stay below it. */
static size_t share_below(const struct wh_paging *paging, size_t ceiling_bytes, size_t used_bytes)
{
	size_t bytes = (ceiling_bytes - WH_MIN(used_bytes, ceiling_bytes)) / 2;

	if (bytes < paging->told.block_bytes / 16)
		return 0;
	return paging->subqueue_bytes_max > 0 ? WH_MIN(bytes, paging->subqueue_bytes_max) : bytes;
}

static bool differs(size_t told, size_t actual)
{
	return actual < told - told / 4 || actual > told + told / 2;
}

void wh_paging_share_memory(struct wh_control *control, size_t used_bytes)
{
	struct wh_paging *paging = &control->paging;
	size_t sixteenth = control->settings.memory_bytes / 16;
	size_t idle_bytes = share_below(paging, IDLE_BELOW * sixteenth, used_bytes);
	size_t kept_bytes = share_below(paging, BUSY_BELOW * sixteenth, used_bytes);
	size_t busy_bytes =
		WH_MAX(idle_bytes, WH_MIN(kept_bytes, BUSY_BLOCKS * paging->told.block_bytes));
	bool reclaims =
		paging->subqueue_bytes_max > 0 ||
		used_bytes >= (paging->told.reclaims ? IDLE_BELOW : RECLAIM_FROM) * sixteenth;

	if (reclaims == paging->told.reclaims && !differs(paging->told.idle_bytes, idle_bytes) &&
	    !differs(paging->told.busy_bytes, busy_bytes))
		return;
	paging->told.reclaims = reclaims;
	paging->told.idle_bytes = idle_bytes;
	paging->told.busy_bytes = busy_bytes;
	tell_shards(control);
}
