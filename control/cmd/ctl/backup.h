/* wirehare-ctl backup: copies a snapshot of a running broker's store (control/store/snapshot.h).
 *
 * This process reads the files itself, so the broker spends no time on them, and needs no access to
 * the target. It sends {"command":"backup"}, and then the same with "id" and "copied" after each
 * file and at least once a second. Each answer has the "fields" of control/command/backup.c. */
#pragma once

#include "control/cmd/ctl/print.h"

/* Returns the exit status. */
int wh_ctl_backup(const char *socket_path, unsigned timeout_s, const char *path,
		  const struct wh_ctl_format *format);
