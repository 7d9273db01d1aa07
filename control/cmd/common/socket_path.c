#include "control/cmd/common/socket_path.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* systemd makes /run/wirehare for the service's user. */
static bool is_the_service(uid_t user)
{
	struct stat status;

	return lstat("/run/wirehare", &status) == 0 && S_ISDIR(status.st_mode) &&
	       status.st_uid == user;
}

void wh_admin_default_socket(char *path, size_t size)
{
	uid_t user = geteuid();
	const char *runtime =
		user == 0 || is_the_service(user) ? "/run" : getenv("XDG_RUNTIME_DIR");

	/* The XDG Base Directory Specification says to ignore a relative path. */
	if (runtime != NULL && runtime[0] == '/')
		snprintf(path, size, "%s/wirehare/admin.sock", runtime);
	else
		snprintf(path, size, "/tmp/wirehare-%u/admin.sock", user);
}
