/* Parses the header of HAProxy's PROXY protocol, with which a proxy names its client.
 *
 * Version 1 is a line of text: "PROXY TCP4 SOURCE DESTINATION SOURCE-PORT DESTINATION-PORT\r\n".
 * Version 2 is binary:
 *
 *     signature (12) | version, command (1) | family, protocol (1) | length of the rest (2) |
 *     source, destination (4 or 16 each) | their ports (2 each) | options */
#pragma once

#include "dataplane/io/transport.h"

/* This many bytes always settle the outcome: the longest line of version 1. */
#define WH_PROXY_PARSED_BYTES_MAX 107

enum wh_proxy_outcome {
	WH_PROXY_INCOMPLETE,
	WH_PROXY_VALID,
	WH_PROXY_ABSENT, /* the input starts with something else */
	WH_PROXY_MALFORMED,
};

/* Owner: the caller. */
struct wh_proxy_header {
	size_t bytes;    /* of the whole header, whose options may reach beyond the input */
	bool has_source; /* not so in a health check, or if the client did not come by IP */
	struct wh_endpoint source;
};

/* `input` is the start of a connection. `header` is meaningful only for WH_PROXY_VALID. */
enum wh_proxy_outcome wh_proxy_parse(struct wh_bytes input, struct wh_proxy_header *header);
