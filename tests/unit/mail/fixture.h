/* The posts of three data cores and control, each with a heap of its own. */
#pragma once

#include "dataplane/mail/mail.h"
#include "tests/unit/base/fixture.h"

#define DATA_CORES 3
#define CONTROL DATA_CORES

extern struct wh_post posts[DATA_CORES + 1];

void open_posts(void);
