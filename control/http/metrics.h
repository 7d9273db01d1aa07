/* Metrics for Prometheus. */
#pragma once

#include "control/http/request.h"

/* GET /metrics, without a login. */
void wh_http_metrics(struct wh_http_request *request);

/* GET /metrics/detailed: series for each queue that the request's user may watch. */
void wh_http_detailed_metrics(struct wh_http_request *request);

/* For both: rabbitmq_build_info and rabbitmq_identity_info, which dashboards join the rest with. */
void wh_metrics_identify(struct wh_buffer *out, const json_t *status, const char *endpoint);
