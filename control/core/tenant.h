/* What each virtual host uses, and whether its publishers may go on. */
#pragma once

#include "dataplane/mail/mail.h"

/* In a virtual host's record. Owner: the control core. */
struct wh_tenant {
	uint64_t memory_bytes; /* all that is charged to it, on every core */
	uint64_t record_bytes; /* the part of that for topology, connections and channels */
	uint64_t queued_bytes; /* of its messages, in memory or on disk */
	enum wh_blockage blockage;
};
