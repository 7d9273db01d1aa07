/* The management thread, and an operator who lists things, purges queues and closes connections. */
#pragma once

#include "tests/sim/run.h"

void operator_start(void);
void operator_poll(void);
uint64_t operator_due_us(void);

/* Begins a clean stop. */
void operator_stop(void);
bool operator_has_stopped(void);

/* Whether a listing, begun after the last publisher left, showed every work queue empty. */
bool operator_saw_queues_empty(void);
