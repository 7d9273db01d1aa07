// What is wrong with the broker as a whole.

/** @import { Item } from './types.js' */

/**
 * Only a user with the monitoring tag gets the problems.
 * @param {Item} cluster
 * @returns {string[]}
 */
const clusterAlarmsOf = ({ problems, too_few_copies: lacksCopies }) =>
  problems?.map((/** @type {string} */ problem) => `Cluster: ${problem}.`)
    ?? [lacksCopies && 'Too few copies: publishers are blocked until another node is in sync.'];

/**
 * @param {Item[]} members
 * @returns {string[]}
 */
const bondAlarmsOf = (members) => members
  .filter(({ state }) => state !== 'active' && state !== 'backup')
  .map(({ name, state }) => `Bond degraded: the state of ${name} is ${state}.`);

/**
 * Each begins with a short name and a colon.
 * @param {Item} status
 * @returns {string[]}
 */
export const alarmsOf = (status) => [
  status.memory_alarm && 'Memory alarm: publishers are blocked until consumers make room.',
  status.disk_free_alarm && 'Disk alarm: publishers are blocked until there is more free space.',
  status.disk_failing && 'Disk failing: see the broker’s log.',
  status.link_alarm && `Link down: ${status.link_alarm}.`,
  !status.link_alarm && status.nic_duplicate_address
    && 'Duplicate address: another host has the IPv6 address, so only IPv4 is served.',
  ...(status.link_alarm ? [] : bondAlarmsOf(status.bond_members ?? [])),
  ...clusterAlarmsOf(status.cluster ?? {}),
].filter(Boolean);
