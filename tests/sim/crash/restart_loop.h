/* A crash run: several boots of a broker on one disk. Each boot is a process, which a crash simply
 * ends. The files and the clients' models are in memory that all those processes share. */
#pragma once

#include "tests/sim/run.h"

/* Plays a whole crash run, once per process. It returns only if the run passed. */
void restart_loop_play(uint64_t seed);
