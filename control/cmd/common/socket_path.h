/* The path of the admin socket when the broker or wirehare-ctl is not given --admin-socket. */
#pragma once

#include <stddef.h>

/* Writes the default path for the effective user, truncated if it does not fit in `size` bytes:
 *
 *     root, and the owner of /run/wirehare    /run/wirehare/admin.sock
 *     with XDG_RUNTIME_DIR                    $XDG_RUNTIME_DIR/wirehare/admin.sock
 *     otherwise                               /tmp/wirehare-UID/admin.sock
 */
void wh_admin_default_socket(char *path, size_t size);
