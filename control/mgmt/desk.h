/* The admin role, for threads that would rather wait for an answer: the admin socket's and HTTP's.
 * Any of them may call these functions, and their commands take turns. Those that block end with
 * WH_UNAVAILABLE once the broker is stopping. */
#pragma once

#include "control/mgmt/result.h"

struct wh_desk;

/* From now on the calling thread's account (account.h) reserves from the budget. */
void wh_desk_open_account(struct wh_desk *desk);

/* Runs one command of control/command/commands.def. Takes the request, which may be anything or
 * NULL. The caller frees the result. */
struct wh_result wh_desk_call(struct wh_desk *desk, json_t *request);

/* The fields of "status", with those of the process and the NIC, or of "totals" or "tenants".
 * The caller owns them. NULL if the broker is stopping. */
json_t *wh_desk_status(struct wh_desk *desk);
json_t *wh_desk_totals(struct wh_desk *desk);
json_t *wh_desk_tenants(struct wh_desk *desk);

/* One line in the broker's log, which escapes what is not text. */
void wh_desk_log(struct wh_desk *desk, const char *format, ...) WH_PRINTF(2, 3);
