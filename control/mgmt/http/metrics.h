/* Metrics for Prometheus. */
#pragma once

#include "control/mgmt/http/request.h"

/* GET /metrics, without a login. */
void wh_http_metrics(struct wh_http_request *request);

/* GET /metrics/detailed: the series of each queue and virtual host that the user may watch. */
void wh_http_detailed_metrics(struct wh_http_request *request);

/* Writes rabbitmq_build_info and rabbitmq_identity_info, which dashboards use in joins. */
void wh_metrics_identify(struct wh_buffer *out, const json_t *status, const char *endpoint);

/* Writes nothing for a lone broker. */
void wh_metrics_cluster(struct wh_buffer *out, const json_t *status);

/* The stats of a virtual host that both endpoints have: STAT(column of list_vhosts, help) */
#define WH_VHOST_STATS(STAT)                                                                  \
	STAT("memory_bytes", "Memory that is charged to the virtual host")                    \
	STAT("record_bytes", "The part of its memory for topology, connections and channels") \
	STAT("queued_bytes", "The size of its messages, in memory or on disk")
#define WH_VHOST_BLOCKED_HELP "1 while the virtual host's publishers are blocked"
