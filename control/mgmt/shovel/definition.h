/* A shovel's definition: the value of RabbitMQ's runtime parameter "shovel". */
#pragma once

#include "control/mgmt/result.h"
#include "control/mgmt/shovel/uri.h"

#define WH_SHOVEL_NEVER INT64_C(-1)
#define WH_SHOVEL_QUEUE_LENGTH INT64_C(-2)

/* The source or the destination. The `data` of a name that is absent is NULL. */
struct wh_shovel_end {
	const json_t *uris, *queue_args;
	struct wh_bytes queue, exchange, key;
	bool is_predeclared;
};

/* It borrows from the JSON. Owner: the caller. */
struct wh_shovel_definition {
	struct wh_shovel_end source, destination;
	const json_t *consumer_args, *properties;
	struct wh_bytes consumer_tag;
	const char *offset_header; /* or NULL */
	int64_t delete_after;      /* a count, WH_SHOVEL_NEVER or WH_SHOVEL_QUEUE_LENGTH */
	unsigned prefetch, reconnect_delay_s;
	bool adds_forward_headers, adds_timestamp, keeps_routing_key, is_transient, drains_fully;
};

/* Returns false if it has failed the result. No error quotes a value. */
bool wh_shovel_read(const json_t *value, struct wh_shovel_definition *definition,
		    struct wh_result *result);

static inline bool wh_shovel_check(const json_t *value, struct wh_result *result)
{
	struct wh_shovel_definition unused;

	return wh_shovel_read(value, &unused, result);
}

/* An end has one URI, or an array of them to try in turn. */
static inline size_t wh_shovel_uri_count(const json_t *uris)
{
	return json_is_array(uris) ? json_array_size(uris) : 1;
}

static inline struct wh_bytes wh_shovel_uri(const json_t *uris, size_t index)
{
	return wh_json_bytes(json_is_array(uris) ? json_array_get(uris, index) : uris);
}

/* Hides the passwords in a definition. */
void wh_shovel_redact(json_t *value);
