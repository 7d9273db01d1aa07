/* Writes the log to standard error. Any thread but the pinned workers may call these. */
#pragma once

#include "dataplane/lib/bytes.h"

/* Escapes control characters and invalid UTF-8, so that a client cannot forge a line. */
void wh_log_line(struct wh_bytes line);

void wh_log(const char *format, ...) WH_PRINTF(1, 2);
