/* The test of the disk alarm that ends some crash runs. */
#pragma once

/* Needs an empty broker, and leaves it empty. The disk stays small afterwards. */
void disk_alarm_play(void);
