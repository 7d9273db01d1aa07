/* The IPC endpoints of three data cores and the control core, each with a heap of its own. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "tests/unit/lib/fixture.h"

#define DATA_CORES 3
#define CONTROL DATA_CORES

extern struct wh_ipc ipcs[DATA_CORES + 1];

void open_ipcs(void);
