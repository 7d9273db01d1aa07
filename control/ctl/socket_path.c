#include "control/ctl/socket_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void wh_admin_default_socket(char *path, size_t size)
{
	uid_t user = geteuid();
	const char *runtime = user == 0 ? "/run" : getenv("XDG_RUNTIME_DIR");

	/* The XDG base directory specification has us ignore a relative path. */
	if (runtime != NULL && runtime[0] == '/')
		snprintf(path, size, "%s/wirehare/admin.sock", runtime);
	else
		snprintf(path, size, "/tmp/wirehare-%u/admin.sock", user);
}
