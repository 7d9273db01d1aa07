/* Makes sense of a surveyed store's definitions, and makes those of a rebuilt one fit together. */
#pragma once

#include "control/fsck/survey.h"
#include "dataplane/amqp/method.h"
#include "dataplane/lib/namemap.h"

/* Owner: the survey's heap. */
struct wh_ctl_definition {
	uint64_t key;
	struct wh_bytes text;
	struct wh_method method; /* WH_NO_METHOD for a user, a policy or the like */
	const char *why_dropped; /* NULL if it stands */
	bool is_stand_in;        /* a queue made up for messages whose own is lost */
	struct wh_named named;

	/* Of a queue, once its messages have been read. */
	struct wh_totals readable;
	uint64_t redelivered, lost;
};

/* Returns them all, oldest first. */
struct wh_vector wh_ctl_definitions_of(struct wh_survey *survey);

static inline bool wh_ctl_definition_is(const struct wh_ctl_definition *definition,
					enum wh_method_id id)
{
	return definition->why_dropped == NULL && definition->method.id == id;
}
