/* Metrics for Prometheus. */
#pragma once

#include "control/mgmt/http/request.h"

/* GET /metrics, without a login. */
void wh_http_metrics(struct wh_http_request *request);

/* GET /metrics/detailed: series for each queue that the request's user may watch. */
void wh_http_detailed_metrics(struct wh_http_request *request);

/* For both: rabbitmq_build_info and rabbitmq_identity_info, which dashboards join the rest with. */
void wh_metrics_identify(struct wh_buffer *out, const json_t *status, const char *endpoint);

/* What both endpoints say of a virtual host: FIGURE(its column in list_vhosts, the help) */
#define WH_VHOST_STATS(FIGURE)                                                                  \
	FIGURE("memory_bytes", "Memory that is charged to the virtual host")                    \
	FIGURE("record_bytes", "The part of its memory for topology, connections and channels") \
	FIGURE("queued_bytes", "The size of its messages, in memory or on disk")
#define WH_VHOST_BLOCKED_HELP "1 while the virtual host's publishers are blocked"
