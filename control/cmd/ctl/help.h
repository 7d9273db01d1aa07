#pragma once

/* Writes the text of --help to standard output. */
void wh_ctl_help(void);
