/* Tells the control core what a data core holds, for which tenants, and what credit it needs. */
#include <stdlib.h>

#include "dataplane/lcore/lcore.h"

#define SOON_US (10 * WH_MILLISECOND_US)
#define ASK_AGAIN_US (100 * WH_MILLISECOND_US)
#define CHANGES_MAX 1024 /* in one report */

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	WH_CONTAINER_OF(timer, struct wh_usage, timer)->is_due = true;
}

void wh_usage_init(struct wh_lcore *core, size_t step_bytes)
{
	core->credit = (struct wh_credit){ .grantable = { INT64_MAX, INT64_MAX } };
	core->usage = (struct wh_usage){ .step_bytes = step_bytes, .is_due = true };
	wh_timer_init(&core->usage.timer, on_timer);
}

static bool is_zero(struct wh_cost cost)
{
	return (cost.memory | cost.disk) == 0;
}

static uint64_t memory_bytes(const struct wh_lcore *core)
{
	return wh_conn_table_memory_used(&core->conns) + core->shard.requeue_bytes;
}

static int64_t surplus_of(int64_t left, int64_t usual)
{
	return left / 2 > usual ? left - usual : 0;
}

/* The credit to give back. It was granted for one large message, or before room became scarce. */
static struct wh_cost surplus(const struct wh_lcore *core)
{
	return (struct wh_cost){
		surplus_of(core->credit.left.memory, core->usage.usual_grant.memory),
		surplus_of(core->credit.left.disk, core->usage.usual_grant.disk),
	};
}

static void report(struct wh_lcore *core)
{
	struct wh_credit *credit = &core->credit;
	struct wh_usage *usage = &core->usage;
	struct wh_account_change changes[CHANGES_MAX];
	size_t count = 0;

	wh_shard_charge_queues(&core->shard);
	while (count < CHANGES_MAX && wh_heap_take_change(core->ipc->heap, &changes[count]))
		count++;
	if (usage->is_due && is_zero(credit->wanted))
		wh_credit_use(credit, surplus(core));

	struct wh_msg_usage msg = { memory_bytes(core), wh_wal_unwritten_bytes(&core->shard.wal),
				    credit->spent, credit->released };

	if (!usage->awaits_grant && !is_zero(credit->wanted)) {
		msg.wanted = credit->wanted;
	} else if (!usage->awaits_grant && core->shard.now_us >= usage->asks_again_us) {
		msg.wanted = credit->refused;
		credit->refused = (struct wh_cost){ 0 };
	}
	WH_SEND_WITH_TAIL(core->ipc, core->ipc->control, WH_MSG_USAGE,
			  wh_bytes_of(changes, count * sizeof(changes[0])), msg);
	usage->reported_bytes = msg.memory_bytes;
	usage->reported_unwritten_bytes = msg.unwritten_bytes;
	usage->awaits_grant |= !is_zero(msg.wanted);
	usage->is_due = false;
	credit->spent = credit->released = (struct wh_cost){ 0 };
	wh_conn_table_ask_quotas(&core->conns);
}

static bool is_urgent(const struct wh_lcore *core)
{
	const struct wh_credit *credit = &core->credit;
	const struct wh_usage *usage = &core->usage;
	int64_t step = (int64_t)usage->step_bytes;

	return usage->is_due || (!usage->awaits_grant && !is_zero(credit->wanted)) ||
	       !wh_list_empty(&core->conns.asking) || credit->spent.memory >= step ||
	       credit->spent.disk > usage->usual_grant.disk / 4 ||
	       credit->released.memory >= step ||
	       credit->released.disk > usage->usual_grant.disk / 4 ||
	       llabs((int64_t)(memory_bytes(core) - usage->reported_bytes)) >= step;
}

static bool has_changes(const struct wh_lcore *core)
{
	const struct wh_credit *credit = &core->credit;

	return core->ipc->heap->first_changed != 0 || !wh_list_empty(&core->shard.uncharged) ||
	       !is_zero(credit->spent) || !is_zero(credit->released) || !is_zero(credit->refused) ||
	       !is_zero(surplus(core)) || memory_bytes(core) != core->usage.reported_bytes ||
	       wh_wal_unwritten_bytes(&core->shard.wal) != core->usage.reported_unwritten_bytes;
}

void wh_usage_finish_iteration(struct wh_lcore *core)
{
	if (is_urgent(core))
		report(core);
	if (!wh_timer_running(&core->usage.timer) && has_changes(core))
		wh_timer_set(&core->wheel, &core->usage.timer, core->shard.now_us + SOON_US);
}

/* All waiting work retries, and sets `wanted` again if its credit is still short. */
void wh_usage_on_budget_grant(struct wh_lcore *core, const struct wh_msg_budget_grant *msg)
{
	struct wh_credit *credit = &core->credit;

	wh_cost_add(&credit->left, msg->granted);
	credit->grantable = msg->grantable;
	credit->overdraft = msg->overdraft;
	credit->wanted = (struct wh_cost){ 0 };
	core->usage.usual_grant = msg->usual;
	core->usage.awaits_grant = false;
	core->usage.asks_again_us = core->shard.now_us + ASK_AGAIN_US;
	core->conns.has_new_credit = true;
	wh_shard_on_budget_grant(&core->shard);
}
