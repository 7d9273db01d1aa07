/* Writes the pcap format, with times in nanoseconds, to a file that nobody else can read. */
#pragma once

#include <stdio.h>

#include "dataplane/lib/bytes.h"

/* Creates the file as wh_private_file_create does. Only one may be open at a time. */
FILE *wh_pcap_create(const char *path);

/* A failure shows in ferror. */
void wh_pcap_write(FILE *file, uint64_t unix_ns, struct wh_bytes frame);
