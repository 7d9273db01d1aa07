/* Checks of the finished settings, and the summary that --check prints. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "control/daemon/config/draft.h"

#define LISTENERS 5

/* One on a kernel socket. Owner: whoever holds it. */
struct listener {
	const char *option, *protocol;
	const char *text; /* NULL if it is off */
	const union wh_socket_address *address;
};

static void list_listeners(const struct wh_settings *settings, struct listener list[LISTENERS])
{
	const struct wh_http_settings *http = &settings->http;
	const struct listener all[LISTENERS] = {
		{ "--listen", "amqp", settings->listen, &settings->listen_address },
		{ "--tls-listen", "amqps", settings->tls_listen, &settings->tls_listen_address },
		{ "--http", "http", http->plain.text, (const void *)&http->plain.address },
		{ "--https", "https", http->secure.text, (const void *)&http->secure.address },
		{ "--metrics", "metrics", http->metrics.text,
		  (const void *)&http->metrics.address },
	};

	memcpy(list, all, sizeof(all));
}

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
	const struct wh_settings *settings = &draft->settings;
	struct listener list[LISTENERS];

	list_listeners(settings, list);
	for (struct listener *one = list; one < list + LISTENERS; one++) {
		for (struct listener *other = list; other < one; other++) {
			if (one->text != NULL && other->text != NULL &&
			    overlap(one->address, other->address))
				wh_draft_refuse(draft, one->option, "has the same port as",
						other->option);
		}
	}
	if (settings->tls_port != 0 && settings->tls_port == settings->nic.port)
		wh_draft_refuse(draft, "--tls-port", "has the same port as", "--port");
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

static void print_listeners(const struct wh_settings *settings)
{
	const struct wh_dpdk_config *nic = &settings->nic;
	struct in_addr address = { htonl(nic->address) };
	struct listener list[LISTENERS];

	list_listeners(settings, list);
	for (struct listener *listener = list; listener < list + LISTENERS; listener++) {
		if (listener->text != NULL)
			printf("%s: %s\n", listener->protocol, listener->text);
	}
	if (nic->device != NULL && nic->port != 0)
		printf("amqp on %s: %s:%u\n", nic->device, inet_ntoa(address), nic->port);
	if (nic->device != NULL && settings->tls_port != 0)
		printf("amqps on %s: %s:%u\n", nic->device, inet_ntoa(address), settings->tls_port);
}

static void print_access(const struct wh_settings *settings)
{
	static const char *const demands[] = { [WH_TLS_VERIFY_NONE] = "none",
					       [WH_TLS_VERIFY_OPTIONAL] = "optional",
					       [WH_TLS_VERIFY_REQUIRED] = "required" };
	const struct wh_access_settings *access = &settings->access;
	const char *user = access->user != NULL ? access->user : "guest";

	if (settings->tls.certificate_file != NULL)
		printf("TLS versions:%s%s\nclient certificates: %s\n",
		       settings->tls.refuses_1_2 ? "" : " 1.2",
		       settings->tls.refuses_1_3 ? "" : " 1.3", demands[settings->tls.verify]);
	printf("first user: %s\n", access->makes_no_user ? "from the definitions" : user);
	printf("only from loopback:%s", access->allow_remote_guest ? "" : " guest");
	for (const char *const *name = access->loopback_users; *name != NULL; name++)
		printf(" %s", *name);
	puts(access->allow_remote_guest && access->loopback_users[0] == NULL ? " nobody" : "");
}

void wh_draft_summarise(const struct wh_draft *draft)
{
	const struct wh_settings *settings = &draft->settings;

	print_listeners(settings);
	print_access(settings);
	printf("data cores: %u\n", wh_settings_data_cores(settings));
	printf("memory: %zu bytes\n", settings->memory_bytes);
	printf("largest message: %zu bytes\n", settings->body_bytes_max);
	printf("data directory: %s\n", settings->data_dir != NULL
					       ? settings->data_dir
					       : "none, so nothing survives a restart");
	if (settings->data_dir != NULL && settings->disk_free_bytes_min != 0)
		printf("disk kept free: %" PRIu64 " bytes\n", settings->disk_free_bytes_min);
	printf("admin socket: %s\n", settings->admin_socket);
	puts("The settings are valid.");
}
