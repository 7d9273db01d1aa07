/* wirehare-ctl capture, which writes the frames that pass through the broker's NIC as a pcap. */
#pragma once

#include "control/cmd/ctl/print.h"

/* The values as they were typed, or NULL. Owner: the caller. */
struct wh_ctl_capture_options {
	const char *seconds, *bytes, *packets, *host, *port;
};

/* `path` may be "-". Reports on standard error, and returns the exit status. */
int wh_ctl_capture(const char *socket_path, unsigned timeout_s, const char *path,
		   const struct wh_ctl_capture_options *options,
		   const struct wh_ctl_format *format);
