/* Checks that the listeners do not collide, and that the files named can be used. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "control/cmd/config/builder.h"
#include "control/cmd/config/listeners.h"

/* The wildcard of IPv6 takes in IPv4, but not the other way round. */
static bool covers(const union wh_socket_address *one, const union wh_socket_address *other)
{
	return wh_socket_is_wildcard(one) &&
	       (one->any.sa_family == AF_INET6 || other->any.sa_family == AF_INET);
}

/* The port has the same offset in IPv4 and IPv6 addresses. */
static bool overlap(const union wh_socket_address *one, const union wh_socket_address *other)
{
	return one->ipv4.sin_port == other->ipv4.sin_port &&
	       (covers(one, other) || covers(other, one) ||
		memcmp(&one->ipv6, &other->ipv6, sizeof(one->ipv6)) == 0);
}

static _Noreturn void refuse_overlap(struct wh_config_builder *builder,
				     const struct wh_listener *one, const struct wh_listener *other)
{
	if (one->kind != other->kind)
		wh_config_refuse(builder, one->kind->option, "has the same port as",
				 other->kind->option);
	wh_config_refuse(builder, one->kind->option,
			 wh_config_format(&builder->file,
					  "has the same port twice: in %s and in %s", other->text,
					  one->text),
			 NULL);
}

/* bind would not always catch a collision, because the data cores share each listening port. */
void wh_config_check_ports(struct wh_config_builder *builder)
{
	struct wh_listener listeners[WH_LISTENERS_MAX];
	size_t count = wh_listeners_of(&builder->settings, listeners);

	for (struct wh_listener *one = listeners; one < listeners + count; one++) {
		for (struct wh_listener *other = listeners; other < one; other++) {
			if (one->kind->is_on_nic == other->kind->is_on_nic &&
			    overlap(&one->address, &other->address))
				refuse_overlap(builder, one, other);
		}
	}
}

/* The code that opens these files would report an error too, but without the line of the file. */
void wh_config_check_files(struct wh_config_builder *builder)
{
	static const char *const options[] = {
		"--tls-cert",
		"--tls-key",
		"--tls-ca",
		"--https-cert",
		"--https-key",
		"prometheus.ssl.certfile",
		"prometheus.ssl.keyfile",
		"--load-definitions",
		"--cluster-secret",
		"--etcd-ca",
		"--etcd-cert",
		"--etcd-key",
		"--etcd-password-file",
	};

	for (size_t at = 0; at < WH_COUNT_OF(options); at++) {
		const char *option = options[at];
		const char *path =
			*(const char **)((char *)builder + wh_config_option(option)->offset);
		/* A node of a cluster reads its definitions only when it takes over. */
		bool is_read_late = wh_settings_is_clustered(&builder->settings) &&
				    strcmp(option, "--load-definitions") == 0;
		bool needs_check = wh_config_line_of(builder, option) != NULL ||
				   ((builder->only_checks || is_read_late) &&
				    wh_config_has_option(builder, option));

		if (needs_check && faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0)
			wh_config_refuse(builder, option,
					 wh_config_format(&builder->file,
							  "names a file that cannot be read: %s",
							  strerror(errno)),
					 NULL);
	}
}
