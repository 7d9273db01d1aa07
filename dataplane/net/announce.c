/* Announces our addresses, and makes sure that no other host has the IPv6 one.
 *
 * That detection is optimistic (RFC 4429): clients are served meanwhile, but no neighbour's entry
 * is overridden. If another host objects, we do not answer for the address until a later probe
 * finds it free. An address that a cluster has moved here is taken without asking. A standby has no
 * clients to lose, so it gives way at any time. */
#include "dataplane/net/stack.h"

/* RFC 5227 2.3. A switch's port may not be forwarding yet when the first is sent. */
#define ANNOUNCEMENTS 2
#define INTERVAL_US (2 * WH_SECOND_US)

/* An address that has moved is announced often at first, in case a frame is lost, and then for as
 * long as it stays, in case its last owner has spoken since. */
#define EARLY_CLAIMS 5
#define CLAIM_INTERVAL_US WH_SECOND_US

#define PROBE_WAIT_US WH_SECOND_US /* RFC 4861 10 */
#define PROBE_INTERVAL_US (4 * WH_SECOND_US)

bool wh_net_is_duplicate(const struct wh_net *net)
{
	return net->announcer.is_duplicate;
}

static void set_duplicate(struct wh_net *net, bool is_duplicate)
{
	net->announcer.is_probing = false;
	net->announcer.is_duplicate = is_duplicate;
}

static void announce(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_net *net = WH_CONTAINER_OF(timer, struct wh_net, announcer.timer);
	struct wh_announcer *self = &net->announcer;
	struct wh_ip ipv4 = net->interface.ipv4.address, ipv6 = net->interface.ipv6.address;

	net->now_us = now_us;
	if (wh_ip_is_set(ipv4))
		wh_neighbour_send(net, WH_NEIGHBOUR_ANNOUNCEMENT, ipv4);
	if (self->count < ANNOUNCEMENTS)
		wh_mld_send(net, WH_NEIGHBOUR_JOIN);
	if (wh_ip_is_set(ipv6) && !self->is_probing && !wh_net_is_duplicate(net))
		wh_neighbour_send(net, WH_NEIGHBOUR_ANNOUNCEMENT, ipv6);
	self->count += self->count <= EARLY_CLAIMS;
	if (net->mode == WH_NET_CLAIMING)
		wh_timer_set(net->wheel, timer,
			     now_us + CLAIM_INTERVAL_US /
					      (self->count <= EARLY_CLAIMS ? EARLY_CLAIMS : 1));
	else if (self->count < ANNOUNCEMENTS)
		wh_timer_set(net->wheel, timer, now_us + INTERVAL_US);
}

static void probe(struct wh_net *net)
{
	net->announcer.is_probing = true;
	wh_neighbour_send(net, WH_NEIGHBOUR_PROBE, wh_ipv6_link_local(&net->interface));
	wh_neighbour_send(net, WH_NEIGHBOUR_PROBE, net->interface.ipv6.address);
	wh_timer_set(net->wheel, &net->announcer.probe_timer, net->now_us + PROBE_WAIT_US);
}

static void on_probe_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_net *net = WH_CONTAINER_OF(timer, struct wh_net, announcer.probe_timer);

	net->now_us = now_us;
	if (!net->announcer.is_probing) {
		probe(net);
		return;
	}
	set_duplicate(net, false);
	wh_neighbour_send(net, WH_NEIGHBOUR_ANNOUNCEMENT, net->interface.ipv6.address);
}

void wh_announcer_on_conflict(struct wh_net *net, struct wh_ip address)
{
	if (net->core != 0)
		return;
	wh_net_inc(net, wh_ip_is_v6(address) ? WH_NET_NDP_CONFLICTS : WH_NET_ARP_CONFLICTS);
	if ((!net->announcer.is_probing && net->mode != WH_NET_REFUSING) ||
	    !wh_ip_equal(address, net->interface.ipv6.address))
		return;
	set_duplicate(net, true);
	wh_timer_set(net->wheel, &net->announcer.probe_timer, net->now_us + PROBE_INTERVAL_US);
}

void wh_net_announce(struct wh_net *net)
{
	struct wh_announcer *self = &net->announcer;

	wh_announcer_stop(net);
	if (net->mode == WH_NET_SILENT || net->mode == WH_NET_CLAIMING)
		set_duplicate(net, false);
	if (net->mode == WH_NET_SILENT)
		return;
	self->count = 0;
	self->is_probing =
		wh_ip_is_set(net->interface.ipv6.address) && net->mode != WH_NET_CLAIMING;
	/* The groups are joined first, so that another host's probe reaches us (RFC 4862 5.4.2). */
	announce(&self->timer, net->now_us);
	if (self->is_probing)
		probe(net);
}

void wh_announcer_init(struct wh_net *net)
{
	wh_timer_init(&net->announcer.timer, announce);
	wh_timer_init(&net->announcer.probe_timer, on_probe_timer);
}

void wh_announcer_stop(struct wh_net *net)
{
	wh_timer_stop(&net->announcer.timer);
	wh_timer_stop(&net->announcer.probe_timer);
}
