/* Creates output files that hold secrets, so that no other user can read them. */
#pragma once

#include <stdio.h>

/* "-" is standard output. An existing file is replaced by one of mode 0600, and a pipe or device is
 * written to. On failure, prints why and returns NULL. */
FILE *wh_private_file_create(const char *path);
