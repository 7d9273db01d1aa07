/* Writes the log. Any thread but the pinned workers may call these. */
#pragma once

#include "control/base/log.h"

/* All zeros are the defaults. Owner: the caller. */
struct wh_log_settings {
	struct wh_log_levels levels;
	bool is_json, uses_stdout;
};

/* Call this once, before any other thread starts. */
void wh_log_configure(const struct wh_log_settings *given);

/* Writes a record (control/base/log.h), unless its level or its topic's rate rules that out. */
void wh_log_line(struct wh_bytes record);

void wh_log_at(enum wh_log_level level, const char *format, ...) WH_PRINTF(2, 3);

/* A notice, which is written at every level. */
#define wh_log(...) wh_log_at(WH_LOG_NOTICE, __VA_ARGS__)
