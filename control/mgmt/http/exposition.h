/* Prometheus's text format, version 0.0.4:
 *
 *     # HELP rabbitmq_detailed_queue_messages Ready and unacknowledged messages
 *     # TYPE rabbitmq_detailed_queue_messages gauge
 *     rabbitmq_detailed_queue_messages{vhost="/",queue="work"} 7
 *
 * A sample is a name, any number of labels and then a value. */
#pragma once

#include "control/mgmt/buffer.h"

#define WH_EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Write the HELP and TYPE lines. A family is a counter if its name ends in _total, else a gauge. */
void wh_expose_family(struct wh_buffer *out, const char *name, const char *help);
void wh_expose_histogram(struct wh_buffer *out, const char *name, const char *help);

static inline void wh_expose_name(struct wh_buffer *out, const char *name)
{
	wh_buffer_text(out, name);
	wh_buffer_byte(out, '{');
}

void wh_expose_label(struct wh_buffer *out, const char *label, struct wh_bytes value);

void wh_expose_integer(struct wh_buffer *out, int64_t value);
void wh_expose_ratio(struct wh_buffer *out, double value);
void wh_expose_seconds(struct wh_buffer *out, int64_t microseconds);
