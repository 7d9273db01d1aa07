#include "control/base/service.h"

#define COLLECTED_PER_POLL 8 /* from each lane */

void wh_service_init(struct wh_service *service, struct wh_heap *heap)
{
	*service = (struct wh_service){ .heap = heap };
	for (unsigned lane = 0; lane < WH_SERVICE_LANES; lane++)
		wh_list_init(&service->lanes[lane].waiting);
}

unsigned wh_service_lane_for_user(struct wh_service *service)
{
	return WH_SERVICE_FIRST_USER +
	       service->users++ % (WH_SERVICE_LANES - WH_SERVICE_FIRST_USER);
}

static void fill_ring(const struct wh_service *service, struct wh_service_lane *lane)
{
	unsigned before = atomic_load_explicit(&lane->submitted, memory_order_relaxed),
		 submitted = before;

	while (submitted - lane->collected < WH_SERVICE_SLOTS && !wh_list_empty(&lane->waiting))
		lane->slots[submitted++ % WH_SERVICE_SLOTS] =
			WH_LIST_POP(&lane->waiting, struct wh_work, link);
	if (submitted == before)
		return;
	/* Release: pairs with the load in has_work. */
	atomic_store_explicit(&lane->submitted, submitted, memory_order_release);
	if (service->wake != NULL)
		service->wake(service->context);
}

void wh_service_submit(struct wh_service *service, unsigned lane, struct wh_work *work)
{
	work->account = service->heap->account;
	wh_list_append(&service->lanes[lane].waiting, &work->link);
	service->busy_lanes |= wh_bit(lane);
	fill_ring(service, &service->lanes[lane]);
}

void wh_service_cancel(struct wh_work *work)
{
	if (!wh_list_linked(&work->link))
		return;
	wh_list_remove(&work->link);
	work->done(work);
}

static bool has_result(const struct wh_service_lane *lane)
{
	/* Acquire: pairs with the store in wh_service_run. */
	return atomic_load_explicit(&lane->finished, memory_order_acquire) != lane->collected;
}

static bool collect(struct wh_service *service, unsigned index)
{
	struct wh_service_lane *lane = &service->lanes[index];
	unsigned count = 0;

	for (; count < COLLECTED_PER_POLL && has_result(lane); count++) {
		struct wh_work *work = lane->slots[lane->collected++ % WH_SERVICE_SLOTS];
		uint32_t account = wh_heap_charge(service->heap, work->account);

		work->done(work);
		wh_heap_charge(service->heap, account);
	}
	fill_ring(service, lane);
	if (atomic_load_explicit(&lane->submitted, memory_order_relaxed) == lane->collected)
		service->busy_lanes &= ~wh_bit(index);
	return count > 0;
}

bool wh_service_poll(struct wh_service *service)
{
	bool worked = false;

	if (!wh_service_is_busy(service))
		return false;
	while (service->wake == NULL && wh_service_run(service))
		;
	WH_FOR_EACH_BIT(lane, service->busy_lanes)
		worked |= collect(service, lane);
	return worked;
}

bool wh_service_needs_poll(const struct wh_service *service)
{
	WH_FOR_EACH_BIT(lane, service->busy_lanes) {
		if (has_result(&service->lanes[lane]))
			return true;
	}
	return false;
}

static bool has_work(const struct wh_service_lane *lane)
{
	/* Acquire: pairs with the store in fill_ring. */
	return atomic_load_explicit(&lane->submitted, memory_order_acquire) !=
	       atomic_load_explicit(&lane->finished, memory_order_relaxed);
}

/* Returns the first lane after the last one served that has work, or WH_SERVICE_LANES. */
static unsigned next_lane(const struct wh_service *service)
{
	for (unsigned step = 1; step <= WH_SERVICE_LANES; step++) {
		unsigned lane = (service->last_lane + step) % WH_SERVICE_LANES;

		if (has_work(&service->lanes[lane]))
			return lane;
	}
	return WH_SERVICE_LANES;
}

bool wh_service_has_work(const struct wh_service *service)
{
	return next_lane(service) != WH_SERVICE_LANES;
}

bool wh_service_run(struct wh_service *service)
{
	unsigned index = next_lane(service);

	if (index == WH_SERVICE_LANES)
		return false;

	struct wh_service_lane *lane = &service->lanes[index];
	unsigned finished = atomic_load_explicit(&lane->finished, memory_order_relaxed);
	struct wh_work *work = lane->slots[finished % WH_SERVICE_SLOTS];

	work->run(work);
	service->last_lane = index;
	/* Release: pairs with the load in has_result. */
	atomic_store_explicit(&lane->finished, finished + 1, memory_order_release);
	return true;
}
