/* The log on standard error. Any thread but the workers may write it. */
#pragma once

#include "dataplane/lib/bytes.h"

/* Control characters and what is not UTF-8 are escaped, so a client cannot forge a line. */
void wh_log_line(struct wh_bytes line);

void wh_log(const char *format, ...) WH_PRINTF(1, 2);
