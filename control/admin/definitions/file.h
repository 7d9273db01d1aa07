/* Reads a definitions file, for the broker and for wirehare-ctl. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#define WH_DEFINITIONS_WHY_BYTES 256

/* Returns the JSON, or NULL with the reason, which quotes nothing: the file holds secrets. */
json_t *wh_definitions_read(FILE *file, char why[WH_DEFINITIONS_WHY_BYTES]);

/* The array for "a,b", as older exports and the command line have it. NULL if it is not UTF-8. */
json_t *wh_definitions_tags(const char *text);
