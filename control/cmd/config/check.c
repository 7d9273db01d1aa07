/* Checks of the finished settings. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "control/cmd/config/draft.h"
#include "control/cmd/wirehare/listeners.h"

static bool is_every_address(const union wh_socket_address *address)
{
	return address->any.sa_family == AF_INET
		       ? address->ipv4.sin_addr.s_addr == INADDR_ANY
		       : IN6_IS_ADDR_UNSPECIFIED(&address->ipv6.sin6_addr);
}

/* The port is in the same place for both families. */
static bool overlap(const union wh_socket_address *one, const union wh_socket_address *other)
{
	return one->ipv4.sin_port == other->ipv4.sin_port &&
	       (is_every_address(one) || is_every_address(other) ||
		memcmp(&one->ipv6, &other->ipv6, sizeof(one->ipv6)) == 0);
}

/* The kernel would not always object: listeners share their ports among the data cores. */
void wh_draft_check_ports(struct wh_draft *draft)
{
	struct wh_listener listeners[WH_LISTENERS_MAX];
	size_t count = wh_listeners_of(&draft->settings, listeners);

	for (struct wh_listener *one = listeners; one < listeners + count; one++) {
		for (struct wh_listener *other = listeners; other < one; other++) {
			if (one->kind->is_on_nic == other->kind->is_on_nic &&
			    overlap(&one->address, &other->address))
				wh_draft_refuse(draft, one->kind->option, "has the same port as",
						other->kind->option);
		}
	}
}

/* Those that use the files would report them too, but not with the line that names them. */
void wh_draft_check_files(struct wh_draft *draft)
{
	static const char *const options[] = {
		"--tls-cert",   "--tls-key",   "--tls-ca",
		"--https-cert", "--https-key", "--load-definitions"
	};

	for (size_t at = 0; at < WH_COUNT_OF(options); at++) {
		const char *option = options[at];
		const char *path = *(const char **)((char *)draft + wh_draft_row(option)->offset);
		bool is_ours = wh_draft_line(draft, option) != NULL ||
			       (draft->only_checks && wh_draft_typed(draft, option));

		if (is_ours && faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0)
			wh_draft_refuse(draft, option,
					wh_config_format(&draft->file,
							 "names a file that cannot be read: %s",
							 strerror(errno)),
					NULL);
	}
}

/* RabbitMQ reads these with its rabbitmq.conf, and any of them may hold a password or a limit. */
void wh_draft_check_companions(struct wh_draft *draft)
{
	static const char *const companions[] = { "conf.d/*.conf", "advanced.config" };
	const char *path = draft->file.path, *name = basename(path);

	if (strcmp(name, "rabbitmq.conf") != 0)
		return;
	for (size_t at = 0; at < WH_COUNT_OF(companions); at++) {
		glob_t found;

		if (glob(wh_config_format(&draft->file, "%.*s%s", (int)(name - path), path,
					  companions[at]),
			 0, NULL, &found) == 0)
			wh_config_error(&draft->file, 0,
					"RabbitMQ would also read %s, and wirehare reads one file; "
					"gather the settings in a file with another name",
					found.gl_pathv[0]);
		globfree(&found);
	}
}
