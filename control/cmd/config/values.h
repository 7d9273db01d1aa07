/* Readers for the keys whose values are not written as an option's are: see `read` in struct
 * wh_option. Each takes a struct wh_draft. */
#pragma once

#include "control/cmd/common/command_line.h"

typedef const char *wh_value_reader(void *context, const struct wh_option *row, const char *value);

wh_value_reader wh_read_size, wh_read_limit, wh_read_frame_max, wh_read_listener, wh_read_none,
	wh_read_secret, wh_read_verify, wh_read_tls_version, wh_read_loopback_user,
	wh_read_eal_arguments, wh_read_memory_ratio, wh_read_disk_free_ratio, wh_read_http_port,
	wh_read_cipher, wh_read_mechanism;
