#include "control/core/budget.h"

#include "control/conn/connection.h"
#include "control/store/store.h"

#define LEASES_SHARE 64 /* of the memory, for all cores together */

#define OVERDRAFTS_SHARE 8 /* of the room that is left, for all cores together */

/* Of the disk: an eighth of what is above its limit, or else this share of the limit. */
#define DISK_LEASES_SHARE 8
#define LOW_DISK_LEASES_SHARE 16

/* Nothing is lent from the last part of the disk's limit. It is for acks, and for cleaning. */
#define DISK_FLOOR_SHARE 4
#define NO_DISK (INT64_MAX / 4) /* what is free without a store */

#define BODIES_SHARE 2 /* of the budget, for all large bodies that are arriving, if several are */
#define LOOK_AGAIN_US (10 * WH_MILLISECOND_US)

void wh_budget_init(struct wh_budget *budget)
{
	*budget = (struct wh_budget){ 0 };
	wh_list_init(&budget->waiting);
}

static int64_t memory_taken(const struct wh_control *control)
{
	const struct wh_budget *budget = &control->budget;
	size_t own = control->heap->used_bytes + budget->reserved_bytes +
		     (control->store != NULL ? wh_store_memory_used(control->store) : 0);

	return (int64_t)own + budget->used.memory + budget->in_flight.memory;
}

size_t wh_budget_used(const struct wh_control *control)
{
	return (size_t)(memory_taken(control) - WH_MIN(control->budget.in_flight.memory, 0));
}

static int64_t disk_left(const struct wh_control *control)
{
	uint64_t free_bytes =
		control->store != NULL ? wh_store_free_bytes(control->store) : NO_DISK;

	return (int64_t)WH_MIN(free_bytes, NO_DISK) - control->budget.used.disk -
	       control->budget.in_flight.disk;
}

uint64_t wh_budget_disk_free(const struct wh_control *control)
{
	int64_t bytes = disk_left(control) + WH_MIN(control->budget.in_flight.disk, 0);

	return (uint64_t)WH_MAX(bytes, 0);
}

static int64_t disk_limit(const struct wh_control *control)
{
	return control->store != NULL ? (int64_t)wh_store_status(control->store).free_bytes_min : 0;
}

/* What is neither in use, nor in flight, nor lent. */
static struct wh_cost room_left(const struct wh_control *control)
{
	struct wh_cost room = { (int64_t)control->settings.memory_bytes - memory_taken(control),
				disk_left(control) - disk_limit(control) / DISK_FLOOR_SHARE };

	wh_cost_subtract(&room, control->budget.lent);
	return room;
}

bool wh_budget_has_room(const struct wh_control *control, size_t bytes)
{
	return (int64_t)bytes <= (int64_t)control->settings.memory_bytes - memory_taken(control) -
					 control->budget.lent.memory;
}

bool wh_budget_reserve(struct wh_control *control, size_t bytes)
{
	if (!wh_budget_has_room(control, bytes))
		return false;
	control->budget.reserved_bytes += bytes;
	return true;
}

void wh_budget_release(struct wh_control *control, size_t bytes)
{
	control->budget.reserved_bytes -= bytes;
}

void wh_budget_on_usage(struct wh_control *control, const struct wh_msg_usage *msg)
{
	unsigned core = control->ipc->sender;
	struct wh_budget *budget = &control->budget;
	struct wh_borrower *borrower = &budget->cores[core];
	struct wh_bytes changes = WH_MSG_TAIL(msg);

	wh_cost_subtract(&budget->used, borrower->used);
	borrower->used =
		(struct wh_cost){ (int64_t)msg->memory_bytes, (int64_t)msg->unwritten_bytes };
	wh_cost_add(&budget->used, borrower->used);
	wh_cost_subtract(&borrower->lent, msg->spent);
	wh_cost_subtract(&budget->lent, msg->spent);
	wh_cost_add(&budget->in_flight, msg->spent);
	wh_cost_subtract(&budget->in_flight, msg->released);
	borrower->wanted = wh_cost_max(borrower->wanted, msg->wanted);
	borrower->awaits_answer |= (msg->wanted.memory | msg->wanted.disk) != 0;
	for (; changes.size > 0;
	     changes = wh_bytes_from(changes, sizeof(struct wh_account_change))) {
		const struct wh_account_change *change = (const void *)changes.data;

		wh_heap_book(control->heap, (uint32_t)change->number, change->bytes);
	}
}

static struct wh_cost usual_lease(const struct wh_control *control)
{
	int64_t cores = wh_ipc_data_cores(control->ipc), limit = disk_limit(control);
	int64_t disk = WH_MAX((disk_left(control) - limit) / DISK_LEASES_SHARE,
			      limit / LOW_DISK_LEASES_SHARE);

	/* When another program takes the last of the disk, the cores give back what they have. */
	if (disk_left(control) <= limit / DISK_FLOOR_SHARE)
		disk = 0;

	return (struct wh_cost){ (int64_t)control->settings.memory_bytes / LEASES_SHARE / cores,
				 disk / cores };
}

/* For one resource. A lease is renewed once half of it is spent, so that work seldom waits. */
static int64_t grant_of(int64_t lent, int64_t wanted, int64_t usual, int64_t room)
{
	int64_t bytes = lent < usual / 2 && room >= usual - lent ? usual - lent : 0;

	if (lent + bytes >= wanted || lent + room < wanted)
		return bytes;
	return WH_MIN(WH_MAX(wanted, usual) - lent, room);
}

static void lend(struct wh_control *control)
{
	struct wh_budget *budget = &control->budget;
	struct wh_cost usual = usual_lease(control), room = room_left(control);
	int64_t parts = OVERDRAFTS_SHARE * (int64_t)wh_ipc_data_cores(control->ipc);
	struct wh_cost overdraft = { WH_MAX(room.memory, 0) / parts, WH_MAX(room.disk, 0) / parts };

	WH_FOR_EACH_BIT(core, wh_control_all_cores(control)) {
		struct wh_borrower *it = &budget->cores[core];
		struct wh_msg_budget_grant lease = {
			{ grant_of(it->lent.memory, it->wanted.memory, usual.memory, room.memory),
			  grant_of(it->lent.disk, it->wanted.disk, usual.disk, room.disk) },
			{ it->lent.memory + WH_MAX(room.memory, 0),
			  it->lent.disk + WH_MAX(room.disk, 0) },
			overdraft,
			usual,
		};

		if (!it->awaits_answer && (lease.granted.memory | lease.granted.disk) == 0 &&
		    usual.disk >= (it->told_disk_lease + 1) / 2)
			continue;
		wh_cost_add(&it->lent, lease.granted);
		wh_cost_add(&budget->lent, lease.granted);
		wh_cost_subtract(&room, lease.granted);
		it->wanted = (struct wh_cost){ 0 };
		it->awaits_answer = false;
		it->told_disk_lease = usual.disk;
		WH_SEND(control->ipc, core, WH_MSG_BUDGET_GRANT, lease);
	}
}

static void answer(struct wh_control *control, struct wh_msg_reserve msg)
{
	WH_SEND(control->ipc, wh_id_core(msg.conn), WH_MSG_RESERVED, msg);
}

static bool body_fits(const struct wh_control *control, const struct wh_connection *connection)
{
	struct wh_msg_reserve request = connection->reservation.request;
	size_t used = wh_budget_used(control);

	if (!wh_budget_has_room(control, request.bytes))
		return false;
	return request.in_transaction ||
	       used + request.bytes <= wh_alarms_body_ceiling(control, connection->vhost);
}

/* Grants or refuses it, or returns false if it has to wait. */
static bool decide(struct wh_control *control, struct wh_connection *connection)
{
	struct wh_msg_reserve request = connection->reservation.request;
	size_t in_flight = (size_t)WH_MAX(control->budget.in_flight.memory, 0);
	size_t most = control->settings.memory_bytes / BODIES_SHARE;
	bool fits = body_fits(control, connection);

	if (!fits && request.in_transaction) {
		struct wh_error error = wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
						    "no memory is left for this transaction");

		wh_connection_fail(control, connection, &error);
		return true;
	}
	if (!fits || (in_flight > most / LEASES_SHARE && in_flight + request.bytes > most))
		return false;
	control->budget.in_flight.memory += (int64_t)request.bytes;
	answer(control, request);
	return true;
}

static void tell_if_blocked(struct wh_control *control, struct wh_reservation *reservation)
{
	if (control->now_us < reservation->quiet_until_us)
		return;
	reservation->quiet_until_us = WH_NEVER;
	answer(control, (struct wh_msg_reserve){ reservation->request.conn });
}

void wh_budget_on_reserve(struct wh_control *control, const struct wh_msg_reserve *msg)
{
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, msg->conn);

	connection->reservation.request = *msg;
	if (decide(control, connection))
		return;
	wh_list_append(&control->budget.waiting, &connection->reservation.link);
	connection->reservation.quiet_until_us =
		control->now_us + (control->store != NULL ? WH_ALARM_PATIENCE_US : 0);
	tell_if_blocked(control, &connection->reservation);
}

/* One that fits does not wait behind a larger one, which may be waiting for a consumer. Returns the
 * size of the first that still waits. */
static size_t decide_waiting(struct wh_control *control)
{
	struct wh_budget *budget = &control->budget;
	size_t used = wh_budget_used(control);

	if (used < budget->seen_bytes || control->now_us >= budget->seen_us + LOOK_AGAIN_US) {
		budget->seen_us = control->now_us;
		WH_LIST_FOR_EACH(link, &budget->waiting) {
			struct wh_connection *connection =
				WH_CONTAINER_OF(link, struct wh_connection, reservation.link);

			if (decide(control, connection))
				wh_list_remove(link);
			else
				tell_if_blocked(control, &connection->reservation);
		}
	}
	budget->seen_bytes = used;
	return wh_list_empty(&budget->waiting)
		       ? 0
		       : WH_LIST_FIRST(&budget->waiting, struct wh_reservation, link)
				 ->request.bytes;
}

/* A core hears of an alarm before it gets more credit, so publishers overshoot by one lease. */
void wh_budget_watch(struct wh_control *control)
{
	size_t wanted_bytes = wh_list_empty(&control->budget.waiting) ? 0 : decide_waiting(control);

	wh_tenants_take_stats(control);
	wh_alarms_watch(control);
	if (control->store != NULL)
		wh_paging_share_memory(control, wh_budget_used(control) + wanted_bytes);
	lend(control);
}
