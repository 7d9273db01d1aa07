/* Output that holds secrets, and that nobody else may read. */
#pragma once

#include <stdio.h>

/* "-" is standard output. A file is replaced by one of mode 0600, and a pipe or device is written
 * to. Returns NULL, having said why, if it cannot. */
FILE *wh_private_file_create(const char *path);
