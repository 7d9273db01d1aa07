/* A tenant is a vhost as a unit of accounting. Its publishers are blocked by its own limits, or by
 * an alarm if it is among the largest users. dataplane/ipc/tenant.h says how bytes are charged. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/idmap.h"
#include "dataplane/lib/list.h"

struct wh_admission;

/* Embedded in struct wh_vhost. Owner: the control core. */
struct wh_tenant {
	wh_id vhost;
	struct wh_bytes name; /* the vhost's, borrowed */
	uint32_t number;
	uint64_t memory_bytes; /* in total, on every core */
	uint64_t record_bytes; /* the part of that for topology, connections and channels */
	uint64_t queued_bytes; /* of its messages, in memory or on disk */
	enum wh_block_reason block_reason; /* what its clients are told, whatever the cause */

	uint64_t bytes_max, rate_max; /* SIZE_MAX for none */
	double tokens;                /* of the rate limit's bucket; up to a second's worth */
	uint64_t refilled_us;
	enum wh_block_reason by_limit, by_alarm;
	enum wh_block_reason sent_reason; /* by_limit and by_alarm merged, as the cores know it */

	bool is_logged; /* the log's last line says that the vhost is blocked */
	uint64_t logs_again_us;
	struct wh_list large_link, blocked_link;
};

/* Owner: the control core. */
struct wh_tenants {
	struct wh_idmap by_number;
	uint32_t lowest_free;
	int64_t record_bytes; /* of all tenants, and of the broker itself */

	struct wh_list large;   /* tenants that use enough to be singled out by an alarm */
	struct wh_list blocked; /* tenants that a limit blocks, or an alarm has singled out */
	enum wh_block_reason for_memory, for_disk; /* the selective alarms, at the last review */
	enum wh_block_reason unattributed;         /* the same, if they single out no vhost */
	enum wh_block_reason for_all;
	uint64_t reviewed_us;
};

/* Open a tenant before any other IPC message about its vhost, and close it after the last. */
void wh_tenant_open(struct wh_admission *admission, struct wh_tenant *tenant, wh_id vhost,
		    struct wh_bytes name);
void wh_tenant_close(struct wh_admission *admission, struct wh_tenant *tenant);

/* SIZE_MAX stands for no limit. */
void wh_tenant_set_limits(struct wh_admission *admission, struct wh_tenant *tenant,
			  uint64_t bytes_max, uint64_t rate_max);

/* Charges this vhost's records account for all that is allocated until the next IPC message is
 * handled, including what data cores allocate for the IPC messages sent meanwhile. */
void wh_tenant_charge(struct wh_admission *admission, const struct wh_tenant *tenant);

/* Updates each tenant's usage from the heap accounts that have changed. */
void wh_tenants_update_usage(struct wh_admission *admission);

/* Blocks and unblocks single vhosts. Returns the block reason that applies to all vhosts. */
enum wh_block_reason wh_tenants_review(struct wh_admission *admission);

void wh_tenant_on_quota_request(struct wh_admission *admission, const struct wh_msg_quota *msg);
