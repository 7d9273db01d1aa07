#pragma once

#include "dataplane/lib/bytes.h"

/* The bytes of a string literal, which may hold NULs. */
#define LITERAL(text) wh_bytes_of(text, sizeof(text) - 1)
