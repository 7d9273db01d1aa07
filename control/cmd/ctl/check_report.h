/* Prints what check_store has found. */
#pragma once

#include "control/cmd/ctl/print.h"
#include "control/fsck/fsck.h"
#include "control/replica/member.h"

/* What the file `member` says. It is all zeroes for a lone broker. Owner: the caller. */
struct wh_ctl_membership {
	struct wh_member member;
	bool is_damaged;
};

/* `salvage_path` is NULL unless a salvage has been written. */
void wh_ctl_report(const struct wh_fsck *fsck, const struct wh_ctl_membership *membership,
		   const char *salvage_path, const struct wh_ctl_format *format);
