/* What each virtual host uses, and whether its publishers may go on. A host is blocked by its own
 * limits, or by an alarm if it is among those that use most. dataplane/ipc/tenant.h says how bytes
 * come to be charged to it. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/idmap.h"
#include "dataplane/lib/list.h"

struct wh_admission;

/* In a virtual host's record. Owner: the control core. */
struct wh_tenant {
	wh_id vhost;
	struct wh_bytes name; /* the vhost's, borrowed */
	uint32_t number;
	uint64_t memory_bytes; /* all that is charged to it, on every core */
	uint64_t record_bytes; /* the part of that for topology, connections and channels */
	uint64_t queued_bytes; /* of its messages, in memory or on disk */
	enum wh_block_reason block_reason; /* as its clients are sent, for whatever reason */

	uint64_t bytes_max, rate_max; /* SIZE_MAX for none */
	double tokens;                /* that its rate allows now: up to a second's worth */
	uint64_t refilled_us;
	enum wh_block_reason by_limit, by_alarm;
	enum wh_block_reason sent_reason; /* to the cores: either of those */

	bool is_logged; /* as blocked */
	uint64_t logs_again_us;
	struct wh_list large_link, blocked_link;
};

/* Owner: the control core. */
struct wh_tenants {
	struct wh_idmap by_number;
	uint32_t lowest_free;
	int64_t record_bytes; /* of all, and of the broker itself */

	struct wh_list large;   /* those that use enough to be blamed for an alarm */
	struct wh_list blocked; /* by a limit, or singled out by an alarm */
	enum wh_block_reason for_memory, for_disk; /* the first alarms, at the last review */
	enum wh_block_reason unattributed;         /* those of them for which no host is to blame */
	enum wh_block_reason for_all;
	uint64_t reviewed_us;
};

void wh_tenants_init(struct wh_tenants *tenants);

/* Before any other mail about the virtual host, and after the last. */
void wh_tenant_open(struct wh_admission *admission, struct wh_tenant *tenant, wh_id vhost,
		    struct wh_bytes name);
void wh_tenant_close(struct wh_admission *admission, struct wh_tenant *tenant);

/* SIZE_MAX stands for no limit. */
void wh_tenant_set_limits(struct wh_admission *admission, struct wh_tenant *tenant,
			  uint64_t bytes_max, uint64_t rate_max);

/* What control and the cores make from here on, until the next mail, is records of this host. */
void wh_tenant_charge(struct wh_admission *admission, const struct wh_tenant *tenant);

/* Brings the figures up to date with the accounts. */
void wh_tenants_update_usage(struct wh_admission *admission);

/* Blocks and unblocks hosts. Returns what holds for all of them besides. */
enum wh_block_reason wh_tenants_review(struct wh_admission *admission);

void wh_tenant_on_quota_request(struct wh_admission *admission, const struct wh_msg_quota *msg);
