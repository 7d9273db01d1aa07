/* What every part of the control core needs: memory, IPC, time, ids, the service thread
 * and the log. */
#pragma once

#include <stdarg.h>

#include "control/base/budget.h"
#include "control/base/service.h"
#include "control/base/settings.h"
#include "dataplane/lib/idmap.h"
#include "dataplane/lib/timer.h"

#define WH_STEPS_PER_POLL 128      /* of any long job; acks wait meanwhile */
#define WH_GENERATED_NAME_BYTES 48 /* a prefix such as "amq.gen-", and 22 random characters */

/* Owner: the control core. */
struct wh_control_base {
	struct wh_heap *heap;
	struct wh_ipc *ipc;
	uint64_t now_us; /* at the start of this poll iteration */
	struct wh_budget budget;
	struct wh_list tasks;        /* see task.h */
	struct wh_idmap completions; /* by id, while they wait for data cores */
	uint64_t last_id, names_generated;
	uint64_t logins_succeeded, logins_failed; /* of clients, over AMQP */
	uint64_t lost_log_lines;                  /* not yet reported */
	bool is_stopping;
	struct wh_control_settings settings;
	struct wh_service service;
	struct wh_wheel wheel;
};

void wh_control_base_init(struct wh_control_base *base, struct wh_ipc *ipc,
			  const struct wh_control_settings *settings);

static inline wh_id wh_control_new_id(struct wh_control_base *base, unsigned core)
{
	return wh_id_make(++base->last_id, core);
}

/* Returns a mask with a bit for each data core. */
static inline uint64_t wh_control_all_cores(const struct wh_control_base *base)
{
	return wh_low_bits(wh_ipc_data_cores(base->ipc));
}

/* The name cannot be guessed from earlier ones, so it can serve as a reply address. */
struct wh_bytes wh_control_generate_name(struct wh_control_base *base, const char *prefix,
					 uint8_t name[WH_GENERATED_NAME_BYTES]);

/* The management thread writes the line, so that a slow log cannot stall the control core. */
void wh_control_log_at(struct wh_control_base *base, enum wh_log_level level, const char *format,
		       ...) WH_PRINTF(3, 4);
void wh_control_log_list(struct wh_control_base *base, const struct wh_log_context *context,
			 const char *format, va_list arguments) WH_PRINTF(3, 0);

/* A notice, which is written at every level. */
#define wh_control_log(base, ...) wh_control_log_at(base, WH_LOG_NOTICE, __VA_ARGS__)

/* Logs `lost_log_lines`, if the management thread has caught up. */
void wh_control_report_lost_lines(struct wh_control_base *base);
