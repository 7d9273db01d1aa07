#include "control/cmd/config/listeners.h"

#include <stdio.h>

static const struct wh_listener_kind nic = { "--port", "amqp", "amqp", " (DPDK)",
					     .is_on_nic = true };
static const struct wh_listener_kind nic_tls = { "--tls-port", "amqps", "amqp/ssl", " (DPDK, TLS)",
						 .is_on_nic = true };
static const struct wh_listener_kind amqp = { "--listen", "amqp", "amqp", "" };
static const struct wh_listener_kind amqps = { "--tls-listen", "amqps", "amqp/ssl", " (TLS)" };
static const struct wh_listener_kind http = { "--http", "http", "http", " (HTTP)" };
static const struct wh_listener_kind https = { "--https", "https", "https", " (HTTPS)" };
static const struct wh_listener_kind metrics = { "--metrics", "metrics", "http/prometheus",
						 " (metrics)" };
static const struct wh_listener_kind secure_metrics = { "prometheus.ssl.port", "metrics by TLS",
							"https/prometheus", " (metrics, TLS)" };
static const struct wh_listener_kind cluster = { "--cluster-listen", "cluster", "clustering",
						 " (cluster)" };

/* These three functions return the next free slot, which is the same if there is no listener. */
static struct wh_listener *add_on_nic(struct wh_listener *listener,
				      const struct wh_listener_kind *kind,
				      const struct wh_dpdk_config *config,
				      const struct wh_nic_ports *ports)
{
	struct in_addr address = { htonl(config->address) };
	char host[INET_ADDRSTRLEN];

	inet_ntop(AF_INET, &address, host, sizeof(host));
	for (unsigned at = 0; at < ports->count; at++, listener++) {
		uint16_t port = ports->numbers[at];

		*listener = (struct wh_listener){ kind, listener->nic_text };
		listener->address.ipv4 = (struct sockaddr_in){ AF_INET, htons(port), address };
		snprintf(listener->nic_text, sizeof(listener->nic_text), "%s:%u", host, port);
	}
	return listener;
}

static struct wh_listener *add(struct wh_listener *listener, const struct wh_listener_kind *kind,
			       const char *text, const void *address)
{
	if (text == NULL)
		return listener;
	*listener = (struct wh_listener){ kind, text };
	memcpy(&listener->address, address, sizeof(listener->address));
	return listener + 1;
}

static struct wh_listener *add_each(struct wh_listener *listener,
				    const struct wh_listener_kind *kind,
				    const struct wh_socket_listeners *sockets)
{
	for (unsigned at = 0; at < sockets->count; at++)
		listener = add(listener, kind, sockets->texts[at], &sockets->addresses[at]);
	return listener;
}

size_t wh_listeners_of(const struct wh_settings *settings,
		       struct wh_listener listeners[WH_LISTENERS_MAX])
{
	struct wh_listener *next = listeners;

	next = add_on_nic(next, &nic, &settings->nic, &settings->ports);
	next = add_on_nic(next, &nic_tls, &settings->nic, &settings->tls_ports);
	next = add_each(next, &amqp, &settings->listen);
	next = add_each(next, &amqps, &settings->tls_listen);
	next = add(next, &http, settings->http.plain.text, &settings->http.plain.address);
	next = add(next, &https, settings->http.secure.text, &settings->http.secure.address);
	next = add(next, &metrics, settings->http.metrics.text, &settings->http.metrics.address);
	next = add(next, &secure_metrics, settings->http.secure_metrics.text,
		   &settings->http.secure_metrics.address);
	next = add(next, &cluster, settings->cluster.listen, &settings->cluster.listen_address);
	return (size_t)(next - listeners);
}
