/* What each request does to the files. */
#pragma once

#include "dataplane/io/disk.h"

/* Fails the run unless the request keeps the rules of the interface. */
void verb_check(const struct wh_disk_request *request);

/* These return the result. A write's `then_sync` is a step of its own. */
int64_t verb_perform(const struct wh_disk_request *request);
int64_t verb_sync(const struct wh_disk_request *request);

/* Does all, some or none of it, as a request may that fails or is cut off. */
void verb_botch(const struct wh_disk_request *request);
