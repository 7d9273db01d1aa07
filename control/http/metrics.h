/* What the two sets of metrics share. */
#pragma once

#include "control/http/request.h"

/* rabbitmq_build_info and rabbitmq_identity_info, which dashboards join everything else with. */
void wh_metrics_identify(struct wh_buffer *out, const json_t *status, const char *endpoint);

/* Series for each queue that the request's user may watch. */
void wh_metrics_detailed(struct wh_http_request *request);
