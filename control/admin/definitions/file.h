/* Reads a definitions file, for the broker and for wirehare-ctl. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#define WH_DEFINITIONS_WHY_BYTES 256

/* Returns the JSON, or NULL with the reason, which quotes nothing: the file holds secrets. */
json_t *wh_definitions_read(FILE *file, char why[WH_DEFINITIONS_WHY_BYTES]);
