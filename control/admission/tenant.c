/* Tracks each vhost's usage, blocks vhosts for limits and alarms, and grants their quotas. */
#include <inttypes.h>

#include "control/admission/admission.h"

#define LARGE_SHARE 256    /* a vhost that uses 1/256 of the budget is large */
#define ATTRIBUTED_SHARE 2 /* an alarm blocks those with half the largest one's usage */
#define REVIEW_US (100 * WH_MILLISECOND_US)
#define LOG_AGAIN_US (10 * WH_SECOND_US)

/* All cores' quotas total 1/16 of a limit, so the limit can be exceeded by that much. */
#define QUOTA_SHARE 16
#define RESUME_SHARE 10 /* a rate-limited vhost resumes with 1/10 second of tokens */
#define NO_QUOTA (INT64_MAX / 4)

enum change {
	NEW_STATE,
	NEW_LIMITS,
	GONE
};

static void broadcast(struct wh_admission *admission, const struct wh_tenant *tenant,
		      enum change change)
{
	struct wh_msg_tenant msg = {
		tenant->vhost,        tenant->number,
		tenant->sent_reason,  (tenant->bytes_max & tenant->rate_max) != SIZE_MAX,
		change == NEW_LIMITS, change == GONE
	};

	WH_FOR_EACH_BIT(core, wh_control_all_cores(admission->base))
		WH_SEND(admission->ipc, core, WH_MSG_TENANT, msg);
}

static enum wh_block_reason visible_reason(enum wh_block_reason reason)
{
	return reason == WH_BLOCKED_SILENTLY ? WH_NOT_BLOCKED : reason;
}

static void update_block_reason(const struct wh_admission *admission, struct wh_tenant *tenant)
{
	tenant->block_reason = visible_reason(
		wh_block_reason_merge(tenant->sent_reason, admission->tenants.for_all));
}

void wh_tenant_charge(struct wh_admission *admission, const struct wh_tenant *tenant)
{
	wh_charge_tenant(admission->heap, tenant->number, WH_FOR_METADATA);
}

void wh_tenant_open(struct wh_admission *admission, struct wh_tenant *tenant, wh_id vhost,
		    struct wh_bytes name)
{
	struct wh_tenants *tenants = &admission->tenants;

	while (wh_idmap_get(&tenants->by_number, tenants->lowest_free) != NULL)
		tenants->lowest_free++;
	*tenant = (struct wh_tenant){ vhost, name, tenants->lowest_free, .bytes_max = SIZE_MAX,
				      .rate_max = SIZE_MAX };
	wh_list_init(&tenant->large_link);
	wh_list_init(&tenant->blocked_link);
	wh_idmap_put(&tenants->by_number, admission->heap, tenant->number, tenant);
	wh_tenant_charge(admission, tenant);
	update_block_reason(admission, tenant);
	broadcast(admission, tenant, NEW_STATE);
}

void wh_tenant_close(struct wh_admission *admission, struct wh_tenant *tenant)
{
	broadcast(admission, tenant, GONE);
	wh_list_remove(&tenant->large_link);
	wh_list_remove(&tenant->blocked_link);
	wh_idmap_remove(&admission->tenants.by_number, admission->heap, tenant->number);
	admission->tenants.lowest_free = WH_MIN(admission->tenants.lowest_free, tenant->number);
}

/* A vhost that hovers at a limit is blocked many times a second, so the log is rate-limited. */
static void log_block_reason(struct wh_admission *admission, struct wh_tenant *tenant)
{
	enum wh_block_reason reason = visible_reason(tenant->sent_reason);

	if (reason == WH_NOT_BLOCKED && tenant->is_logged)
		wh_control_log_at(admission->base, WH_LOG_WARNING,
				  "publishers in virtual host '%.*s' may go on",
				  WH_BYTES_ARGS(tenant->name));
	tenant->is_logged &= reason != WH_NOT_BLOCKED;
	if (reason == WH_NOT_BLOCKED || admission->base->now_us < tenant->logs_again_us)
		return;
	tenant->is_logged = true;
	tenant->logs_again_us = admission->base->now_us + LOG_AGAIN_US;
	wh_control_log_at(admission->base, WH_LOG_WARNING,
			  "publishers in virtual host '%.*s' have to wait: %s. It uses %" PRIu64
			  " bytes of memory, and has %" PRIu64 " bytes queued",
			  WH_BYTES_ARGS(tenant->name), wh_block_reason_names[reason],
			  tenant->memory_bytes, tenant->queued_bytes);
}

static void apply(struct wh_admission *admission, struct wh_tenant *tenant)
{
	enum wh_block_reason reason = wh_block_reason_merge(tenant->by_limit, tenant->by_alarm);

	if (reason == tenant->sent_reason)
		return;
	tenant->sent_reason = reason;
	if (reason == WH_NOT_BLOCKED)
		wh_list_remove(&tenant->blocked_link);
	else
		wh_list_join(&admission->tenants.blocked, &tenant->blocked_link);
	update_block_reason(admission, tenant);
	log_block_reason(admission, tenant);
	broadcast(admission, tenant, NEW_STATE);
}

static void refill(const struct wh_admission *admission, struct wh_tenant *tenant)
{
	double rate = (double)tenant->rate_max;
	double more = rate * (double)(admission->base->now_us - tenant->refilled_us) / WH_SECOND_US;

	tenant->tokens = WH_MIN(tenant->tokens + more, rate);
	tenant->refilled_us = admission->base->now_us;
}

static void check_limits(struct wh_admission *admission, struct wh_tenant *tenant)
{
	double needed = WH_MAX((double)tenant->rate_max / RESUME_SHARE, 1);

	refill(admission, tenant);
	if (tenant->queued_bytes >= tenant->bytes_max)
		tenant->by_limit = WH_BLOCKED_FOR_BYTES;
	else if (tenant->by_limit != WH_BLOCKED_FOR_RATE || tenant->tokens >= needed)
		tenant->by_limit = WH_NOT_BLOCKED;
	apply(admission, tenant);
}

void wh_tenant_set_limits(struct wh_admission *admission, struct wh_tenant *tenant,
			  uint64_t bytes_max, uint64_t rate_max)
{
	if (bytes_max == tenant->bytes_max && rate_max == tenant->rate_max)
		return;
	tenant->bytes_max = bytes_max;
	tenant->rate_max = rate_max;
	tenant->tokens = (double)rate_max;
	tenant->by_limit = WH_NOT_BLOCKED;
	check_limits(admission, tenant);
	broadcast(admission, tenant, NEW_LIMITS);
}

static uint64_t balance(const struct wh_admission *admission, const struct wh_tenant *tenant,
			enum wh_account_kind kind)
{
	int64_t bytes = wh_heap_balance(admission->heap, wh_account_of(tenant->number, kind));

	return (uint64_t)WH_MAX(bytes, 0);
}

static uint64_t large_bytes(const struct wh_admission *admission)
{
	return admission->budget->limit_bytes / LARGE_SHARE;
}

static void update_usage(struct wh_admission *admission, struct wh_tenant *tenant)
{
	tenant->record_bytes = balance(admission, tenant, WH_FOR_METADATA);
	tenant->memory_bytes = balance(admission, tenant, WH_FOR_MESSAGES) + tenant->record_bytes;
	tenant->queued_bytes = balance(admission, tenant, WH_FOR_QUEUED);
	if (WH_MAX(tenant->memory_bytes, tenant->queued_bytes) >= large_bytes(admission))
		wh_list_join(&admission->tenants.large, &tenant->large_link);
	else
		wh_list_remove(&tenant->large_link);

	/* Just below its limit, a vhost stays blocked until the next review, to avoid flapping. */
	if (tenant->queued_bytes >= tenant->bytes_max ||
	    (tenant->by_limit == WH_BLOCKED_FOR_BYTES &&
	     tenant->queued_bytes < tenant->bytes_max / 2))
		check_limits(admission, tenant);
}

void wh_tenants_update_usage(struct wh_admission *admission)
{
	struct wh_heap *store_heap = admission->budget->store_heap;
	struct wh_account_change change;

	while (store_heap != NULL && wh_heap_take_change(store_heap, &change))
		wh_heap_adjust(admission->heap, (uint32_t)change.number, change.bytes);
	while (wh_heap_take_change(admission->heap, &change)) {
		uint64_t number = change.number / WH_ACCOUNT_KINDS;
		struct wh_tenant *tenant =
			number != 0 ? wh_idmap_get(&admission->tenants.by_number, number) : NULL;

		if (change.number % WH_ACCOUNT_KINDS == WH_FOR_METADATA)
			admission->tenants.record_bytes += change.bytes;
		if (tenant != NULL)
			update_usage(admission, tenant);
	}
}

/* An alarm's effect: it blocks the vhosts that use at least `from_bytes`. Owner: the caller. */
struct attribution {
	enum wh_block_reason reason;
	uint64_t from_bytes;
};

static enum wh_block_reason reason_for(struct attribution attribution, uint64_t bytes)
{
	return bytes >= attribution.from_bytes ? attribution.reason : WH_NOT_BLOCKED;
}

/* If no vhost is large, none is singled out, and the alarm blocks them all. */
static struct attribution attribute(struct wh_admission *admission, enum wh_block_reason reason,
				    uint64_t largest_bytes)
{
	if (largest_bytes >= large_bytes(admission))
		return (struct attribution){ reason, WH_MAX(largest_bytes / ATTRIBUTED_SHARE,
							    large_bytes(admission)) };
	admission->tenants.unattributed =
		wh_block_reason_merge(admission->tenants.unattributed, reason);
	return (struct attribution){ WH_NOT_BLOCKED };
}

static void evaluate(struct wh_admission *admission, struct wh_tenant *tenant,
		     struct attribution memory, struct attribution disk)
{
	tenant->by_alarm = wh_block_reason_merge(reason_for(disk, tenant->queued_bytes),
						 reason_for(memory, tenant->memory_bytes));
	check_limits(admission, tenant);
}

static void evaluate_all(struct wh_admission *admission)
{
	struct wh_tenants *tenants = &admission->tenants;
	uint64_t largest_memory = 0, largest_queued = 0;

	WH_LIST_FOR_EACH(link, &tenants->large) {
		const struct wh_tenant *tenant =
			WH_CONTAINER_OF(link, struct wh_tenant, large_link);

		largest_memory = WH_MAX(largest_memory, tenant->memory_bytes);
		largest_queued = WH_MAX(largest_queued, tenant->queued_bytes);
	}
	tenants->unattributed = WH_NOT_BLOCKED;

	struct attribution disk = attribute(admission, tenants->for_disk, largest_queued);
	struct attribution memory = attribute(admission, tenants->for_memory, largest_memory);

	WH_LIST_FOR_EACH(link, &tenants->blocked)
		evaluate(admission, WH_CONTAINER_OF(link, struct wh_tenant, blocked_link), memory,
			 disk);
	WH_LIST_FOR_EACH(link, &tenants->large)
		evaluate(admission, WH_CONTAINER_OF(link, struct wh_tenant, large_link), memory,
			 disk);
}

static enum wh_block_reason reason_of(const struct wh_alarm *alarm, enum wh_block_reason reason)
{
	if (alarm->state == WH_ALARM_RAISED)
		return reason;
	return alarm->state == WH_ALARM_PAUSING ? WH_BLOCKED_SILENTLY : WH_NOT_BLOCKED;
}

enum wh_block_reason wh_tenants_review(struct wh_admission *admission)
{
	struct wh_tenants *tenants = &admission->tenants;
	const struct wh_alarms *alarms = &admission->alarms;
	enum wh_block_reason for_memory = reason_of(&alarms->memory, WH_BLOCKED_FOR_MEMORY);
	enum wh_block_reason for_disk = reason_of(&alarms->disk, WH_BLOCKED_FOR_DISK);
	bool is_needed = for_memory != WH_NOT_BLOCKED || for_disk != WH_NOT_BLOCKED ||
			 !wh_list_empty(&tenants->blocked);

	if (for_memory != tenants->for_memory || for_disk != tenants->for_disk ||
	    (is_needed && admission->base->now_us >= tenants->reviewed_us + REVIEW_US)) {
		tenants->for_memory = for_memory;
		tenants->for_disk = for_disk;
		tenants->reviewed_us = admission->base->now_us;
		evaluate_all(admission);
	}

	enum wh_block_reason before = visible_reason(tenants->for_all);

	tenants->for_all = wh_block_reason_merge(
		wh_block_reason_merge(reason_of(&alarms->all_disk, WH_BLOCKED_FOR_DISK),
				      reason_of(&alarms->all_memory, WH_BLOCKED_FOR_MEMORY)),
		tenants->unattributed);
	if (alarms->lacks_copies)
		tenants->for_all = WH_BLOCKED_FOR_COPIES;
	if (visible_reason(tenants->for_all) != before) {
		WH_IDMAP_FOR_EACH(slot, &tenants->by_number)
			update_block_reason(admission, slot->value);
	}
	return tenants->for_all;
}

static int64_t bytes_quota(const struct wh_admission *admission, const struct wh_tenant *tenant)
{
	if (tenant->bytes_max == SIZE_MAX)
		return NO_QUOTA;

	uint64_t bytes = WH_MIN((tenant->bytes_max - tenant->queued_bytes) / 2,
				tenant->bytes_max / QUOTA_SHARE);

	return (int64_t)(bytes / wh_ipc_data_cores(admission->ipc)) + 1;
}

/* Returns more publishes for a core that has `left`. Blocks the vhost if it still has none. */
static int64_t publishes_quota(struct wh_admission *admission, struct wh_tenant *tenant,
			       int64_t left)
{
	if (tenant->rate_max >= NO_QUOTA)
		return NO_QUOTA - WH_MAX(left, 0);

	int64_t usual =
		(int64_t)(tenant->rate_max / QUOTA_SHARE / wh_ipc_data_cores(admission->ipc));
	int64_t count = WH_MIN((int64_t)tenant->tokens, WH_MAX(usual + 1 - left, 0));

	tenant->tokens -= (double)count;
	if (left + count <= 0) {
		tenant->by_limit = WH_BLOCKED_FOR_RATE;
		apply(admission, tenant);
	}
	return count;
}

/* If a limit blocks the vhost, the grant is empty, and follows the TENANT that says so. */
void wh_tenant_on_quota_request(struct wh_admission *admission, const struct wh_msg_quota *msg)
{
	unsigned core = admission->ipc->sender;
	struct wh_tenant *tenant = wh_idmap_get(&admission->tenants.by_number, msg->number);
	struct wh_msg_quota quota = { msg->vhost, msg->number };

	if (tenant == NULL || tenant->vhost != msg->vhost)
		return;
	wh_tenants_update_usage(admission);
	check_limits(admission, tenant);
	if (tenant->by_limit == WH_NOT_BLOCKED) {
		quota.bytes = bytes_quota(admission, tenant);
		quota.publishes = publishes_quota(admission, tenant, msg->publishes);
	}
	WH_SEND(admission->ipc, core, WH_MSG_QUOTA_GRANT, quota);
}
