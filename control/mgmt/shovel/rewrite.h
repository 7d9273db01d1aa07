/* The changes that a shovel makes to a message's properties. */
#pragma once

#include "control/mgmt/shovel/definition.h"
#include "dataplane/amqp/properties.h"

#define WH_STREAM_OFFSET_HEADER "x-stream-offset"

/* Whether the object is valid as "dest-publish-properties". */
bool wh_rewrite_accepts(const json_t *properties);

/* Writes the properties for the destination. `hop` is the table that is added to x-shovelled, if
 * the definition asks for that. `scratch` is for the headers. */
void wh_rewrite(struct wh_writer *out, const struct wh_properties *old,
		const struct wh_shovel_definition *definition, struct wh_bytes hop,
		struct wh_writer scratch);
