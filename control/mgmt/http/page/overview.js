// The top of the page: which broker this is, its alarms, its cluster, the totals, and the load.

import { chartsOf } from './chart.js';
import { byId, element, makeBar, mirror, setBar, setText } from './dom.js';
import * as format from './format.js';

const GAUGES_IN_COLUMN = 5;
const charts = chartsOf('all');

function alarmsOf(status) {
  return [
    status.memory_alarm && 'Memory alarm: publishers are blocked until consumers make room.',
    status.disk_free_alarm && 'Disk alarm: publishers are blocked until there is more free space.',
    status.disk_failing && 'The disk is failing: see the broker’s log.',
    status.nic_link_up === 0 && 'The network card’s link is down.',
    ...clusterAlarmsOf(status.cluster ?? {}),
  ].filter(Boolean);
}

// Only a user with the monitoring tag gets the problems.
function clusterAlarmsOf({ problems, too_few_copies: lacksCopies }) {
  return problems?.map((problem) => `Cluster: ${problem}.`)
    ?? [lacksCopies && 'Too few copies: publishers are blocked until another node is in sync.'];
}

function chipOf({ name, state, in_sync: isInSync, lag_bytes: lagBytes }) {
  if (state === 'absent') return { text: `${name}: absent`, isBad: true };
  if (isInSync) return { text: `${name}: in sync` };
  return { text: `${name}: joining, ${format.bytes(lagBytes)} behind` };
}

function showCluster(cluster) {
  byId('cluster').hidden = cluster === undefined;
  if (cluster === undefined) return;
  const chips = [
    { text: `${cluster.node}: ${cluster.role}` },
    ...(cluster.nodes ?? []).filter(({ name }) => name !== cluster.node).map(chipOf),
    { text: `copies: ${cluster.copies}, needed: ${cluster.min_copies}`,
      isBad: cluster.too_few_copies },
  ];
  mirror(byId('cluster'), chips, () => element('li'), (node, { text, isBad }) => {
    setText(node, text);
    node.classList.toggle('bad', isBad === true);
  });
}

function gaugesOf({ status, loads }) {
  const gauges = loads.map(({ name, cpu, share }) => ({
    title: `CPU ${cpu} · ${name}`,
    text: share === null ? '–' : format.percent(share),
    share: share ?? 0,
  }));
  if (status.memory_limit !== undefined) {
    gauges.push({
      title: 'Memory',
      text: `${format.bytes(status.memory_used)} of ${format.bytes(status.memory_limit)}`,
      share: status.memory_used / status.memory_limit,
      isAlarmed: status.memory_alarm,
    });
  }
  if (status.disk_used !== undefined) {
    gauges.push({
      title: 'Disk',
      text: `${format.bytes(status.disk_used)}, ${format.bytes(status.disk_free)} free`,
      share: status.disk_used / (status.disk_used + status.disk_free || 1),
      isAlarmed: status.disk_free_alarm || status.disk_failing,
    });
  }
  return gauges;
}

const makeGauge = () =>
  element('div', { class: 'gauge' }, element('span'), element('span'), makeBar());

function drawGauge(node, gauge) {
  const [title, text, bar] = node.children;
  setText(title, gauge.title);
  title.title = gauge.title;
  setText(text, gauge.text);
  setBar(bar, gauge.share);
  bar.classList.toggle('alarmed', gauge.isAlarmed === true);
}

export function showOverview(model) {
  const { status } = model;
  const cluster = format.name(status.cluster_name);
  const uptime = status.uptime_ms === undefined ? [] : [`up ${format.duration(status.uptime_ms)}`];
  setText(byId('identity'), [cluster, `version ${status.version}`, ...uptime].join(' · '));
  setText(byId('user'), format.name(model.user));
  document.title = `${cluster} · wirehare`;

  const alarms = alarmsOf(status);
  setText(byId('alarms'), alarms.join('\n'));
  byId('alarms').hidden = alarms.length === 0;
  showCluster(status.cluster);

  charts.forEach((chart) => chart.show(model.total));

  const gauges = gaugesOf(model);
  byId('load').hidden = gauges.length === 0;
  byId('load').classList.toggle('crowded', gauges.length > GAUGES_IN_COLUMN);
  mirror(byId('load'), gauges, makeGauge, drawGauge);
}

// A `trouble` of null means that the broker is answering again.
export function showTrouble(trouble, answeredAt) {
  const age = answeredAt ? ` These figures are from ${answeredAt.toLocaleTimeString()}.` : '';
  setText(byId('trouble'), trouble === null ? '' : `${trouble}${age} The page keeps trying.`);
  byId('trouble').hidden = trouble === null;
  setText(byId('pulse'), trouble === null ? 'Live' : 'Offline');
  document.body.classList.toggle('stale', trouble !== null);
}
