#pragma once

/* For a broker that holds nothing. It leaves it so, on a disk that stays small. */
void flood_play(void);
