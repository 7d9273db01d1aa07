/* Takes the data cores' reports of what they use, and grants them credit from the budget. */
#include "control/admission/admission.h"

#define OVERDRAFTS_SHARE 8 /* all cores' overdrafts total 1/8 of the headroom */

/* Disk grants total 1/8 of the space above the disk free limit, and at least 1/16 of the limit. */
#define DISK_GRANTS_SHARE 8
#define LOW_DISK_GRANTS_SHARE 16

/* The last quarter of the disk free limit is never granted. It is for acks and compaction. */
#define DISK_FLOOR_SHARE 4
#define NO_DISK (INT64_MAX / 4) /* the free space that is assumed without a store */

static int64_t disk_left(const struct wh_admission *admission)
{
	uint64_t free_bytes =
		admission->store != NULL ? wh_store_free_bytes(admission->store) : NO_DISK;

	return (int64_t)WH_MIN(free_bytes, NO_DISK) - admission->budget->used.disk -
	       admission->budget->in_flight.disk;
}

uint64_t wh_admission_disk_free(const struct wh_admission *admission)
{
	int64_t bytes = disk_left(admission) + WH_MIN(admission->budget->in_flight.disk, 0);

	return (uint64_t)WH_MAX(bytes, 0);
}

static int64_t disk_limit(const struct wh_admission *admission)
{
	return admission->store != NULL ? (int64_t)wh_store_status(admission->store).free_bytes_min
					: 0;
}

void wh_admission_on_usage(struct wh_admission *admission, const struct wh_msg_usage *msg)
{
	unsigned core = admission->ipc->sender;
	struct wh_budget *budget = admission->budget;
	struct wh_core_account *account = &admission->cores[core];
	struct wh_bytes changes = WH_MSG_TAIL(msg);

	wh_cost_subtract(&budget->used, account->used);
	account->used =
		(struct wh_cost){ (int64_t)msg->memory_bytes, (int64_t)msg->unwritten_bytes };
	wh_cost_add(&budget->used, account->used);
	wh_cost_subtract(&account->granted, msg->spent);
	wh_cost_subtract(&budget->granted, msg->spent);
	wh_cost_add(&budget->in_flight, msg->spent);
	wh_cost_subtract(&budget->in_flight, msg->released);
	account->wanted = wh_cost_max(account->wanted, msg->wanted);
	account->awaits_reply |= (msg->wanted.memory | msg->wanted.disk) != 0;
	for (; changes.size > 0;
	     changes = wh_bytes_from(changes, sizeof(struct wh_account_change))) {
		const struct wh_account_change *change = (const void *)changes.data;

		wh_heap_adjust(admission->heap, (uint32_t)change->number, change->bytes);
	}
}

static struct wh_cost usual_grant(const struct wh_admission *admission)
{
	int64_t cores = wh_ipc_data_cores(admission->ipc), limit = disk_limit(admission);
	int64_t disk = WH_MAX((disk_left(admission) - limit) / DISK_GRANTS_SHARE,
			      limit / LOW_DISK_GRANTS_SHARE);

	/* If another program fills the disk, a usual grant of 0 makes cores return credit. */
	if (disk_left(admission) <= limit / DISK_FLOOR_SHARE)
		disk = 0;

	return (struct wh_cost){ (int64_t)admission->budget->limit_bytes / WH_GRANTS_SHARE / cores,
				 disk / cores };
}

/* Returns a core's new credit for one resource. It is topped up at half, so work seldom waits. */
static int64_t grant_of(int64_t granted, int64_t wanted, int64_t usual, int64_t room)
{
	int64_t bytes = granted < usual / 2 && room >= usual - granted ? usual - granted : 0;

	if (granted + bytes >= wanted || granted + room < wanted)
		return bytes;
	return WH_MIN(WH_MAX(wanted, usual) - granted, room);
}

void wh_admission_grant_credit(struct wh_admission *admission)
{
	struct wh_budget *budget = admission->budget;
	struct wh_cost usual = usual_grant(admission);
	struct wh_cost room = { wh_budget_headroom(budget),
				disk_left(admission) - disk_limit(admission) / DISK_FLOOR_SHARE -
					budget->granted.disk };
	int64_t parts = OVERDRAFTS_SHARE * (int64_t)wh_ipc_data_cores(admission->ipc);
	struct wh_cost overdraft = { WH_MAX(room.memory, 0) / parts, WH_MAX(room.disk, 0) / parts };

	WH_FOR_EACH_BIT(core, wh_control_all_cores(admission->base)) {
		struct wh_core_account *account = &admission->cores[core];
		struct wh_msg_budget_grant grant = {
			{ grant_of(account->granted.memory, account->wanted.memory, usual.memory,
				   room.memory),
			  grant_of(account->granted.disk, account->wanted.disk, usual.disk,
				   room.disk) },
			{ account->granted.memory + WH_MAX(room.memory, 0),
			  account->granted.disk + WH_MAX(room.disk, 0) },
			overdraft,
			usual,
		};

		if (!account->awaits_reply && (grant.granted.memory | grant.granted.disk) == 0 &&
		    usual.disk >= (account->sent_disk_grant + 1) / 2)
			continue;
		wh_cost_add(&account->granted, grant.granted);
		wh_cost_add(&budget->granted, grant.granted);
		wh_cost_subtract(&room, grant.granted);
		account->wanted = (struct wh_cost){ 0 };
		account->awaits_reply = false;
		account->sent_disk_grant = usual.disk;
		WH_SEND(admission->ipc, core, WH_MSG_BUDGET_GRANT, grant);
	}
}
