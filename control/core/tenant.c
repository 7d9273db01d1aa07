#include "control/core/tenant.h"

#include <inttypes.h>

#include "control/meta/limits.h"
#include "control/meta/vhost.h"
#include "control/store/store.h"

#define LARGE_SHARE 256 /* of the budget */
#define BLAMED_SHARE 2  /* of what the largest host uses */
#define REVIEW_US (100 * WH_MILLISECOND_US)
#define LOG_AGAIN_US (10 * WH_SECOND_US)

/* The quotas of all cores together are this part of a limit, so that is how far it can be passed.
 */
#define QUOTA_SHARE 16
#define RESUME_SHARE 10 /* of a second's publishes, which a blocked host has to save up */
#define NO_QUOTA (INT64_MAX / 4)

_Static_assert((WH_VHOSTS_MAX + 2) * WH_ACCOUNT_KINDS < 1 << WH_ACCOUNT_BITS,
	       "every virtual host has its accounts, also while one is being deleted");

void wh_tenants_init(struct wh_tenants *tenants)
{
	*tenants = (struct wh_tenants){ .lowest_free = 1 };
	wh_list_init(&tenants->large);
	wh_list_init(&tenants->blocked);
}

static const struct wh_vhost *vhost_of(const struct wh_tenant *tenant)
{
	return WH_CONTAINER_OF(tenant, struct wh_vhost, tenant);
}

enum news {
	NEW_STATE,
	NEW_LIMITS,
	GONE
};

static void tell_cores(struct wh_control *control, const struct wh_tenant *tenant, enum news news)
{
	struct wh_msg_tenant msg = {
		vhost_of(tenant)->id, tenant->number,
		tenant->told,         (tenant->bytes_max & tenant->rate_max) != SIZE_MAX,
		news == NEW_LIMITS,   news == GONE
	};

	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		WH_SEND(control->ipc, core, WH_MSG_TENANT, msg);
}

static enum wh_block_reason announced(enum wh_block_reason why)
{
	return why == WH_PAUSED ? WH_NOT_BLOCKED : why;
}

static void show(const struct wh_control *control, struct wh_tenant *tenant)
{
	tenant->block_reason =
		announced(wh_block_reason_either(tenant->told, control->tenants.for_all));
}

void wh_tenant_charge(struct wh_control *control, const struct wh_vhost *vhost)
{
	wh_charge_tenant(control->heap, vhost->tenant.number, WH_FOR_RECORDS);
}

void wh_tenant_open(struct wh_control *control, struct wh_vhost *vhost)
{
	struct wh_tenants *tenants = &control->tenants;
	struct wh_tenant *tenant = &vhost->tenant;

	while (wh_idmap_get(&tenants->by_number, tenants->lowest_free) != NULL)
		tenants->lowest_free++;
	*tenant = (struct wh_tenant){ tenants->lowest_free, .bytes_max = SIZE_MAX,
				      .rate_max = SIZE_MAX };
	wh_list_init(&tenant->large_link);
	wh_list_init(&tenant->blocked_link);
	wh_idmap_put(&tenants->by_number, control->heap, tenant->number, tenant);
	wh_tenant_charge(control, vhost);
	show(control, tenant);
	tell_cores(control, tenant, NEW_STATE);
}

void wh_tenant_close(struct wh_control *control, struct wh_vhost *vhost)
{
	struct wh_tenant *tenant = &vhost->tenant;

	tell_cores(control, tenant, GONE);
	wh_list_remove(&tenant->large_link);
	wh_list_remove(&tenant->blocked_link);
	wh_idmap_remove(&control->tenants.by_number, control->heap, tenant->number);
	control->tenants.lowest_free = WH_MIN(control->tenants.lowest_free, tenant->number);
}

/* A host that hovers at a limit is blocked many times a second, and logged now and then. */
static void log_block_reason(struct wh_control *control, struct wh_tenant *tenant)
{
	struct wh_bytes name = vhost_of(tenant)->named.name;
	enum wh_block_reason why = announced(tenant->told);

	if (why == WH_NOT_BLOCKED && tenant->is_logged)
		wh_control_log(control, "publishers in virtual host '%.*s' may go on",
			       WH_BYTES_ARGS(name));
	tenant->is_logged &= why != WH_NOT_BLOCKED;
	if (why == WH_NOT_BLOCKED || control->now_us < tenant->logs_again_us)
		return;
	tenant->is_logged = true;
	tenant->logs_again_us = control->now_us + LOG_AGAIN_US;
	wh_control_log(control,
		       "publishers in virtual host '%.*s' have to wait: %s. It uses %" PRIu64
		       " bytes of memory, and has %" PRIu64 " bytes queued",
		       WH_BYTES_ARGS(name), wh_block_reason_names[why], tenant->memory_bytes,
		       tenant->queued_bytes);
}

static void apply(struct wh_control *control, struct wh_tenant *tenant)
{
	enum wh_block_reason why = wh_block_reason_either(tenant->by_limit, tenant->by_alarm);

	if (why == tenant->told)
		return;
	tenant->told = why;
	if (why == WH_NOT_BLOCKED)
		wh_list_remove(&tenant->blocked_link);
	else
		wh_list_join(&control->tenants.blocked, &tenant->blocked_link);
	show(control, tenant);
	log_block_reason(control, tenant);
	tell_cores(control, tenant, NEW_STATE);
}

static void refill(const struct wh_control *control, struct wh_tenant *tenant)
{
	double rate = (double)tenant->rate_max;
	double more = rate * (double)(control->now_us - tenant->refilled_us) / WH_SECOND_US;

	tenant->publishes = WH_MIN(tenant->publishes + more, rate);
	tenant->refilled_us = control->now_us;
}

static void check_limits(struct wh_control *control, struct wh_tenant *tenant)
{
	double needed = WH_MAX((double)tenant->rate_max / RESUME_SHARE, 1);

	refill(control, tenant);
	if (tenant->queued_bytes >= tenant->bytes_max)
		tenant->by_limit = WH_BLOCKED_FOR_BYTES;
	else if (tenant->by_limit != WH_BLOCKED_FOR_RATE || tenant->publishes >= needed)
		tenant->by_limit = WH_NOT_BLOCKED;
	apply(control, tenant);
}

void wh_tenant_read_limits(struct wh_control *control, struct wh_vhost *vhost)
{
	struct wh_tenant *tenant = &vhost->tenant;
	uint64_t bytes_max = wh_limit_of(vhost->kept.table, WH_MAX_BYTES);
	uint64_t rate_max = wh_limit_of(vhost->kept.table, WH_MAX_PUBLISH_RATE);

	if (bytes_max == tenant->bytes_max && rate_max == tenant->rate_max)
		return;
	tenant->bytes_max = bytes_max;
	tenant->rate_max = rate_max;
	tenant->publishes = (double)rate_max;
	tenant->by_limit = WH_NOT_BLOCKED;
	check_limits(control, tenant);
	tell_cores(control, tenant, NEW_LIMITS);
}

static uint64_t balance(const struct wh_control *control, const struct wh_tenant *tenant,
			enum wh_account_kind kind)
{
	int64_t bytes = wh_heap_balance(control->heap, wh_account_of(tenant->number, kind));

	return (uint64_t)WH_MAX(bytes, 0);
}

static uint64_t large_bytes(const struct wh_control *control)
{
	return control->settings.memory_bytes / LARGE_SHARE;
}

static void take_stats(struct wh_control *control, struct wh_tenant *tenant)
{
	tenant->record_bytes = balance(control, tenant, WH_FOR_RECORDS);
	tenant->memory_bytes = balance(control, tenant, WH_FOR_MESSAGES) + tenant->record_bytes;
	tenant->queued_bytes = balance(control, tenant, WH_FOR_QUEUED);
	if (WH_MAX(tenant->memory_bytes, tenant->queued_bytes) >= large_bytes(control))
		wh_list_join(&control->tenants.large, &tenant->large_link);
	else
		wh_list_remove(&tenant->large_link);

	/* Just below its limit, a host waits for the next review, so that it does not flicker. */
	if (tenant->queued_bytes >= tenant->bytes_max ||
	    (tenant->by_limit == WH_BLOCKED_FOR_BYTES &&
	     tenant->queued_bytes < tenant->bytes_max / 2))
		check_limits(control, tenant);
}

void wh_tenants_take_stats(struct wh_control *control)
{
	struct wh_account_change change;

	while (control->store != NULL &&
	       wh_heap_take_change(wh_store_heap(control->store), &change))
		wh_heap_book(control->heap, (uint32_t)change.number, change.bytes);
	while (wh_heap_take_change(control->heap, &change)) {
		uint64_t number = change.number / WH_ACCOUNT_KINDS;
		struct wh_tenant *tenant =
			number != 0 ? wh_idmap_get(&control->tenants.by_number, number) : NULL;

		if (change.number % WH_ACCOUNT_KINDS == WH_FOR_RECORDS)
			control->tenants.record_bytes += change.bytes;
		if (tenant != NULL)
			take_stats(control, tenant);
	}
}

/* Owner: the review. */
struct blame {
	enum wh_block_reason why;
	uint64_t from_bytes;
};

static enum wh_block_reason blame_for(struct blame blame, uint64_t bytes)
{
	return bytes >= blame.from_bytes ? blame.why : WH_NOT_BLOCKED;
}

/* If no host is large, none is singled out. */
static struct blame blame_from(struct wh_control *control, enum wh_block_reason why,
			       uint64_t most_bytes)
{
	if (most_bytes >= large_bytes(control))
		return (struct blame){ why,
				       WH_MAX(most_bytes / BLAMED_SHARE, large_bytes(control)) };
	control->tenants.unblamed = wh_block_reason_either(control->tenants.unblamed, why);
	return (struct blame){ WH_NOT_BLOCKED };
}

static void judge(struct wh_control *control, struct wh_tenant *tenant, struct blame memory,
		  struct blame disk)
{
	tenant->by_alarm = wh_block_reason_either(blame_for(disk, tenant->queued_bytes),
						  blame_for(memory, tenant->memory_bytes));
	check_limits(control, tenant);
}

static void judge_all(struct wh_control *control)
{
	struct wh_tenants *tenants = &control->tenants;
	uint64_t most_memory = 0, most_queued = 0;

	WH_LIST_FOR_EACH(link, &tenants->large) {
		const struct wh_tenant *tenant =
			WH_CONTAINER_OF(link, struct wh_tenant, large_link);

		most_memory = WH_MAX(most_memory, tenant->memory_bytes);
		most_queued = WH_MAX(most_queued, tenant->queued_bytes);
	}
	tenants->unblamed = WH_NOT_BLOCKED;

	struct blame disk = blame_from(control, tenants->for_disk, most_queued);
	struct blame memory = blame_from(control, tenants->for_memory, most_memory);

	WH_LIST_FOR_EACH(link, &tenants->blocked)
		judge(control, WH_CONTAINER_OF(link, struct wh_tenant, blocked_link), memory, disk);
	WH_LIST_FOR_EACH(link, &tenants->large)
		judge(control, WH_CONTAINER_OF(link, struct wh_tenant, large_link), memory, disk);
}

enum wh_block_reason wh_tenants_review(struct wh_control *control)
{
	struct wh_tenants *tenants = &control->tenants;
	const struct wh_alarms *alarms = &control->alarms;
	enum wh_block_reason for_memory =
		wh_alarm_block_reason(&alarms->memory, WH_BLOCKED_FOR_MEMORY);
	enum wh_block_reason for_disk = wh_alarm_block_reason(&alarms->disk, WH_BLOCKED_FOR_DISK);
	bool is_needed = for_memory != WH_NOT_BLOCKED || for_disk != WH_NOT_BLOCKED ||
			 !wh_list_empty(&tenants->blocked);

	if (for_memory != tenants->for_memory || for_disk != tenants->for_disk ||
	    (is_needed && control->now_us >= tenants->reviewed_us + REVIEW_US)) {
		tenants->for_memory = for_memory;
		tenants->for_disk = for_disk;
		tenants->reviewed_us = control->now_us;
		judge_all(control);
	}

	enum wh_block_reason before = announced(tenants->for_all);

	tenants->for_all = wh_block_reason_either(
		wh_block_reason_either(
			wh_alarm_block_reason(&alarms->all_disk, WH_BLOCKED_FOR_DISK),
			wh_alarm_block_reason(&alarms->all_memory, WH_BLOCKED_FOR_MEMORY)),
		tenants->unblamed);
	if (announced(tenants->for_all) != before) {
		WH_LIST_FOR_EACH(link, &control->vhosts.items)
			show(control,
			     &WH_CONTAINER_OF(link, struct wh_vhost, registry_link)->tenant);
	}
	return tenants->for_all;
}

static int64_t bytes_quota(const struct wh_control *control, const struct wh_tenant *tenant)
{
	if (tenant->bytes_max == SIZE_MAX)
		return NO_QUOTA;

	uint64_t bytes = WH_MIN((tenant->bytes_max - tenant->queued_bytes) / 2,
				tenant->bytes_max / QUOTA_SHARE);

	return (int64_t)(bytes / wh_ipc_data_cores(control->ipc)) + 1;
}

/* For a core that has so many left. It blocks the host if that is none, and none can be added. */
static int64_t publishes_quota(struct wh_control *control, struct wh_tenant *tenant, int64_t left)
{
	if (tenant->rate_max >= NO_QUOTA)
		return NO_QUOTA - WH_MAX(left, 0);

	int64_t usual = (int64_t)(tenant->rate_max / QUOTA_SHARE / wh_ipc_data_cores(control->ipc));
	int64_t count = WH_MIN((int64_t)tenant->publishes, WH_MAX(usual + 1 - left, 0));

	tenant->publishes -= (double)count;
	if (left + count <= 0) {
		tenant->by_limit = WH_BLOCKED_FOR_RATE;
		apply(control, tenant);
	}
	return count;
}

/* An answer without a quota follows the news that the host is blocked. */
void wh_tenant_on_quota_request(struct wh_control *control, const struct wh_msg_quota *msg)
{
	unsigned core = control->ipc->sender;
	struct wh_tenant *tenant = wh_idmap_get(&control->tenants.by_number, msg->number);
	struct wh_msg_quota quota = { msg->host, msg->number };

	if (tenant == NULL || vhost_of(tenant)->id != msg->host)
		return;
	wh_tenants_take_stats(control);
	check_limits(control, tenant);
	if (tenant->by_limit == WH_NOT_BLOCKED) {
		quota.bytes = bytes_quota(control, tenant);
		quota.publishes = publishes_quota(control, tenant, msg->publishes);
	}
	WH_SEND(control->ipc, core, WH_MSG_QUOTA_GRANT, quota);
}
