/* The state of the kernel's interface that holds a listener's address. */
#include <ifaddrs.h>
#include <net/if.h>

#include "drivers/socket/sockets.h"

static union wh_socket_address unmapped(union wh_socket_address address)
{
	const struct in6_addr *ipv6 = &address.ipv6.sin6_addr;

	if (address.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(ipv6))
		return address;
	return (union wh_socket_address){ .ipv4 = { AF_INET, .sin_addr = { ipv6->s6_addr32[3] } } };
}

static bool is_loopback(const union wh_socket_address *address)
{
	return address->any.sa_family == AF_INET
		       ? ntohl(address->ipv4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
		       : IN6_IS_ADDR_LOOPBACK(&address->ipv6.sin6_addr);
}

static bool holds(const struct ifaddrs *interface, const union wh_socket_address *address)
{
	const struct sockaddr_in *ipv4 = (const void *)interface->ifa_addr;
	const struct sockaddr_in6 *ipv6 = (const void *)interface->ifa_addr;

	if (interface->ifa_addr == NULL || interface->ifa_addr->sa_family != address->any.sa_family)
		return false;
	if (address->any.sa_family == AF_INET)
		return ipv4->sin_addr.s_addr == address->ipv4.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&ipv6->sin6_addr, &address->ipv6.sin6_addr) &&
	       (ipv6->sin6_scope_id == 0 || ipv6->sin6_scope_id == address->ipv6.sin6_scope_id);
}

bool wh_socket_has_link(const union wh_socket_address *address)
{
	union wh_socket_address plain = unmapped(*address);
	struct ifaddrs *interfaces;
	bool has_link = false;

	if (wh_socket_is_wildcard(&plain) || is_loopback(&plain) || getifaddrs(&interfaces) != 0)
		return true;
	for (const struct ifaddrs *each = interfaces; each != NULL; each = each->ifa_next)
		has_link |= holds(each, &plain) && (each->ifa_flags & IFF_UP) &&
			    (each->ifa_flags & IFF_RUNNING);
	freeifaddrs(interfaces);
	return has_link;
}
