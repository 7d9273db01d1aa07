/* CRC-32C (Castagnoli), as in iSCSI and ext4: that of "123456789" is 0xe3069283. */
#pragma once

#include "dataplane/base/bytes.h"

uint32_t wh_crc32c(struct wh_bytes bytes);

/* The same, many times slower, for a CPU without the instructions. */
uint32_t wh_crc32c_portable(struct wh_bytes bytes);
