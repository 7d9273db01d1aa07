/* The IPC endpoints of three data cores, the control core and the management thread, each with a
 * heap of its own. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "tests/unit/lib/fixture.h"

#define DATA_CORES 3
#define CONTROL DATA_CORES
#define MGMT (DATA_CORES + 1)

extern struct wh_ipc ipcs[MGMT + 1];

void open_ipcs(void);
