#pragma once

#include <stdbool.h>

/* Before the first fork. */
void siege_start(void);

/* Plays one life of a broker that has just started. The caller ends it. */
void siege_play(void);

/* Its clients may now be closed by the broker. */
void siege_expect_stop(void);

bool siege_has_begun(void);
bool siege_is_over(void);
