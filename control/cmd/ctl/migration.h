/* What the files of a migration share. */
#pragma once

#include "control/cmd/ctl/remote.h"
#include "control/mgmt/json.h"

/* Owner: wirehare-ctl's one thread. */
struct wh_migration {
	const char *socket_path;
	const struct wh_ctl_options *options;
	struct wh_remote remote;
	unsigned amqp_port;
	json_t *definitions, *queues; /* the old broker's */
};

/* migrate.c. Sends this broker a request, and takes ownership of that. Returns the answer, or
 * prints the error and returns NULL. */
json_t *wh_migration_call(const struct wh_migration *migration, json_t *request);

/* migrate_review.c */

/* Returns why a queue's messages cannot be moved, or NULL. */
const char *wh_migration_why_left(const json_t *queue);

/* Appends a sentence for each difference that an import would not warn of. */
void wh_migration_review(const struct wh_migration *migration, bool is_clustered, json_t *findings);

/* migrate_backlog.c. Moves the messages of every queue, and returns the exit status. */
int wh_migration_move(const struct wh_migration *migration);
