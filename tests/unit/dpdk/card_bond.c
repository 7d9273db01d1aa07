/* The card in the part of DPDK's bonding driver, in active-backup mode. Port 0 is then the bond and
 * moves all frames, and ports 1 and 2 are its members. tests/nic runs the real driver, but cannot
 * make its members fail in these ways. */
#define ALLOW_EXPERIMENTAL_API /* for the functions that 23.11 renamed */

#include <rte_eth_bond.h>
#include <rte_version.h>

#include "tests/unit/dpdk/card.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 11, 0, 0)
#define rte_eth_bond_member_add rte_eth_bond_slave_add
#define rte_eth_bond_member_remove rte_eth_bond_slave_remove
#endif

#define REFUSED (CARD_PREPARED << 1)

void card_plug_second(const char *name)
{
	card.names[1] = card.names[0];
	card.names[2] = name;
	card.names[0] = "net_bonding0";
}

/* A frame may come here many times, since the bond prepares it for each attempt. */
static uint16_t prepare_for_member(void *queue, struct rte_mbuf **mbufs, uint16_t count)
{
	for (uint16_t at = 0; at < count; at++) {
		if (card.bond.frames_to_refuse > 0 && !(mbufs[at]->ol_flags & REFUSED)) {
			card.bond.frames_to_refuse--;
			mbufs[at]->ol_flags |= REFUSED;
		}
		mbufs[at]->ol_flags &= ~CARD_PREPARED;
		if ((mbufs[at]->ol_flags & REFUSED) || card_tx_prepare(queue, &mbufs[at], 1) == 0)
			return at;
	}
	return count;
}

static uint16_t send_by_member(void *queue, struct rte_mbuf **mbufs, uint16_t count)
{
	if (card.bond.is_recovering && card.bond.active == 1)
		return 0;
	return card_tx_burst(queue, mbufs, prepare_for_member(queue, mbufs, count));
}

static uint16_t receive_nothing(void *queue, struct rte_mbuf **mbufs, uint16_t count)
{
	(void)queue, (void)mbufs, (void)count;
	return 0;
}

void card_bond_start(void)
{
	for (uint16_t port = 1; port < CARD_PORTS; port++) {
		rte_eth_fp_ops[port] = rte_eth_fp_ops[0];
		rte_eth_fp_ops[port].rx_pkt_burst = receive_nothing;
		rte_eth_fp_ops[port].tx_pkt_prepare = prepare_for_member;
	}
	rte_eth_fp_ops[0].tx_pkt_prepare = NULL;
	rte_eth_fp_ops[0].tx_pkt_burst = send_by_member;
}

int rte_eth_bond_create(const char *name, uint8_t mode, uint8_t socket_id)
{
	(void)socket_id;
	REQUIRE(strcmp(name, card.names[0]) == 0 && mode == BONDING_MODE_ACTIVE_BACKUP,
		"the card cannot play that bond");
	card.bond.exists = true;
	return 0;
}

int rte_eth_bond_mac_address_set(uint16_t bond, struct rte_ether_addr *mac)
{
	return rte_eth_dev_default_mac_addr_set(bond, mac);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): 23.11 renamed those too. */
int rte_eth_bond_member_add(uint16_t bond, uint16_t member)
{
	REQUIRE(bond == 0 && !card.bond.has_member[member], "a member was added twice");
	card.bond.has_member[member] = true;
	if (!card.bond.has_member[card.bond.active])
		card.bond.active = member;
	return 0;
}

int rte_eth_bond_member_remove(uint16_t bond, uint16_t member)
{
	REQUIRE(bond == 0 && card.bond.has_member[member], "no such member");
	REQUIRE(!(card.bond.is_recovering && member == 1), "a recovering member lost its queues");
	card.bond.has_member[member] = false;
	card.bond.active = member == 1 ? 2 : 1;
	return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

int rte_eth_bond_primary_get(uint16_t bond)
{
	return bond == 0 ? card.bond.active : -1;
}
