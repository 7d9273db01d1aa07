/* One connection on a transport that sends nothing. The tests play the control core. */
#pragma once

#include "dataplane/conn/private.h"
#include "dataplane/lcore/lcore.h"
#include "tests/unit/ipc/fixture.h"

#define BUDGET_BYTES (4 * WH_MIB)

extern struct wh_ipc *const control;
extern struct wh_lcore core;
extern struct wh_transport transport;

/* The connection is on data core 0, and has channel 1. */
void open_conn(void);

void receive(struct wh_bytes bytes);
void poll_once(void);
