/* A crash run: several lives of a broker on one disk. Each life is a process, which a crash simply
 * ends. The files and what the clients know are in memory that all of them share. */
#pragma once

#include "tests/sim/run.h"

/* Plays a whole run, once in a process. It returns only if all went well. */
void lives_play(uint64_t seed);
