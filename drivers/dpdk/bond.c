/* Makes one port of several devices, with DPDK's bonding driver.
 *
 * That driver follows its members' links and speaks LACP. It knows nothing of a member that needs a
 * reset, has been removed, or has no carrier under af_packet. link_monitor.c withdraws those. */
#define ALLOW_EXPERIMENTAL_API /* for the functions that 23.11 renamed */

#include <stdlib.h>

#include <rte_eth_bond.h>
#include <rte_eth_bond_8023ad.h>
#include <rte_version.h>

#include "drivers/dpdk/port.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 11, 0, 0)
#define rte_eth_bond_member_add rte_eth_bond_slave_add
#define rte_eth_bond_member_remove rte_eth_bond_slave_remove
#define rte_eth_bond_8023ad_member_info rte_eth_bond_8023ad_slave_info
#endif

#define BOND_NAME "net_bonding0"

/* The kernel goes on sending from an interface's own address, also while it is the backup, which
 * would draw our traffic there. So a bond of such interfaces takes an address that none has. */
static int choose_mac(const struct wh_dpdk *dpdk, struct rte_ether_addr *mac)
{
	int status = rte_eth_macaddr_get(dpdk->members[0].port_id, mac);

	if (status == 0 && !dpdk->is_hardware)
		mac->addr_bytes[0] = (mac->addr_bytes[0] + 4) | RTE_ETHER_LOCAL_ADMIN_ADDR;
	return status;
}

bool wh_dpdk_bond_create(struct wh_dpdk *dpdk, struct wh_dpdk_error *error)
{
	bool is_lacp = dpdk->bond == WH_DPDK_LACP;
	int node = rte_eth_dev_socket_id(dpdk->members[0].port_id);
	int port = rte_eth_bond_create(BOND_NAME,
				       is_lacp ? BONDING_MODE_8023AD : BONDING_MODE_ACTIVE_BACKUP,
				       (uint8_t)(node >= 0 ? (unsigned)node : rte_socket_id()));
	struct rte_ether_addr mac;

	if (port < 0)
		return wh_dpdk_fail(error, "cannot create the bond: %s", strerror(-port));
	dpdk->port_id = (uint16_t)port;
	dpdk->has_bond_port = true;
	/* Unless it is set, the address would change when the first member is withdrawn. */
	if (choose_mac(dpdk, &mac) != 0 || rte_eth_bond_mac_address_set(dpdk->port_id, &mac) != 0 ||
	    (is_lacp &&
	     rte_eth_bond_xmit_policy_set(dpdk->port_id, BALANCE_XMIT_POLICY_LAYER34) != 0))
		return wh_dpdk_fail(error, "cannot set up the bond");
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		if (rte_eth_bond_member_add(dpdk->port_id, member->port_id) != 0)
			return wh_dpdk_fail(error, "cannot add %s to the bond", member->name);
	}
	return true;
}

/* Under LACP, some releases of the driver leave each member its own address, though the switch may
 * send ours to any of them. And it drops broadcasts unless all multicast is on. */
static int set_filters(const struct wh_dpdk *dpdk, const struct wh_dpdk_member *member)
{
	struct rte_ether_addr mac;
	int status = rte_eth_macaddr_get(dpdk->port_id, &mac);

	if (status == 0 && dpdk->bond == WH_DPDK_LACP)
		status = rte_eth_dev_default_mac_addr_set(member->port_id, &mac);
	if (status == 0)
		status = rte_eth_bond_mac_address_set(dpdk->port_id, &mac);
	if (status != 0)
		return status;

	/* af_packet has no switch for multicast alone. The bond does not pass either switch on to
	 * the backup of a member that is withdrawn, so each member is told too. */
	int (*enable)(uint16_t port) =
		dpdk->is_hardware ? rte_eth_allmulticast_enable : rte_eth_promiscuous_enable;

	status = enable(dpdk->port_id);
	return status == 0 ? enable(member->port_id) : status;
}

bool wh_dpdk_bond_set_filters(const struct wh_dpdk *dpdk, const struct wh_dpdk_member *member,
			      struct wh_dpdk_error *error)
{
	int status = set_filters(dpdk, member);

	return status == 0 ||
	       wh_dpdk_fail(error,
			    "%s will not receive the bond's frames: %s; a virtual function must be "
			    "trusted by its host",
			    member->name, strerror(abs(status)));
}

bool wh_dpdk_bond_enrol(struct wh_dpdk *dpdk, struct wh_dpdk_member *member,
			struct wh_dpdk_error *error)
{
	bool steers;

	if (rte_eth_bond_member_add(dpdk->port_id, member->port_id) != 0)
		return wh_dpdk_fail(error, "cannot add %s to the bond", member->name);
	if (!wh_dpdk_finish_start(dpdk, member, &steers, error)) {
		wh_dpdk_bond_withdraw(dpdk, member);
		return false;
	}
	wh_dpdk_rss_check(dpdk, member, steers);
	return true;
}

void wh_dpdk_bond_withdraw(struct wh_dpdk *dpdk, const struct wh_dpdk_member *member)
{
	/* The bond would leave it running, with its mbufs. */
	rte_eth_dev_stop(member->port_id);
	rte_eth_bond_member_remove(dpdk->port_id, member->port_id);
}

enum wh_dpdk_member_state wh_dpdk_bond_state(const struct wh_dpdk *dpdk,
					     const struct wh_dpdk_member *member)
{
	struct rte_eth_bond_8023ad_member_info info;

	if (dpdk->bond == WH_DPDK_ACTIVE_BACKUP)
		return rte_eth_bond_primary_get(dpdk->port_id) == member->port_id ? WH_DPDK_ACTIVE
										  : WH_DPDK_BACKUP;
	if (rte_eth_bond_8023ad_member_info(dpdk->port_id, member->port_id, &info) == 0 &&
	    (info.actor_state & STATE_DISTRIBUTING))
		return WH_DPDK_ACTIVE;
	return WH_DPDK_NEGOTIATING;
}

bool wh_dpdk_bond_awaits_recovery(const struct wh_dpdk *dpdk)
{
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		if (member->condition == WH_DPDK_RECOVERING &&
		    rte_eth_bond_primary_get(dpdk->port_id) == member->port_id)
			return true;
	}
	return false;
}

void wh_dpdk_bond_free(struct wh_dpdk *dpdk)
{
	if (!dpdk->has_bond_port)
		return;
	rte_eth_dev_stop(dpdk->port_id);
	rte_eth_dev_close(dpdk->port_id);
}
