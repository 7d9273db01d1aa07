// The panel for the selected queue.

import { chartsOf } from './chart.js';
import { byId, element, makeBar, mirror, setBar, setText } from './dom.js';
import * as format from './format.js';
import { showTimings } from './timing.js';
import { shareOfPrefetch } from './views.js';

const HOLDERS_MAX = 20;
const SETTINGS_MAX = 20;
const SETTING_CHARACTERS_MAX = 120;
const charts = chartsOf('queue');

function settingsOf(table) {
  return Object.entries(table).slice(0, SETTINGS_MAX).map(([key, value]) => {
    const text = `${key}: ${typeof value === 'string' ? value : JSON.stringify(value)}`;
    return text.length > SETTING_CHARACTERS_MAX
      ? `${text.slice(0, SETTING_CHARACTERS_MAX)}…` : text;
  });
}

function traitsOf({ vhost, details }) {
  if (details === undefined) return [`vhost ${vhost}`];
  return [
    `vhost ${vhost}`,
    details.type,
    details.durable ? 'durable' : 'transient',
    details.auto_delete && 'auto-delete',
    details.exclusive && 'exclusive',
    `data core ${details.core}`,
    ...settingsOf(details.arguments),
    details.policy && `policy ${details.policy}`,
    ...settingsOf(details.effective_policy_definition),
  ].filter(Boolean);
}

function factsOf({ details, oldest_ms: oldestMs, messages_delayed: delayed }) {
  if (details === undefined) return [];
  return [
    ['Published', format.count(details.published)],
    ['Delivered', format.count(details.delivered)],
    ['Acknowledged', format.count(details.acknowledged)],
    ['Redelivered', format.count(details.redelivered)],
    ['Delayed now', format.count(delayed)],
    ['Oldest ready', format.age(oldestMs)],
    ['Size now', format.bytes(details.message_bytes)],
    ['Idle for', format.duration(details.idle_ms)],
  ];
}

function holding(consumer) {
  if (!consumer.ack_required) return 'auto-ack';
  const held = format.count(consumer.messages_unacknowledged);
  return consumer.prefetch_count > 0 ? `${held} of ${format.count(consumer.prefetch_count)}`
    : `${held}, no limit`;
}

const makeHolder = () => element('li', {}, element('span'), element('span'),
  element('span', { class: 'quiet' }), makeBar('unacked'));

function drawHolder(node, consumer) {
  const [tag, held, origin, bar] = node.children;
  setText(tag, consumer.label);
  setText(held, holding(consumer));
  setText(origin, [
    format.name(consumer.user), format.peer(consumer), `channel ${consumer.channel_number}`,
    ...(consumer.active ? [] : ['waiting']),
  ].join(' · '));
  node.title = `${tag.textContent}\n${origin.textContent}`;
  setBar(bar, shareOfPrefetch(consumer));
}

function noteOn({ holders, messages_unacknowledged: unacked }) {
  if (holders === undefined) return 'Loading…';
  if (holders.length > HOLDERS_MAX) {
    return `And ${format.count(holders.length - HOLDERS_MAX)} more, under Consumers.`;
  }
  if (holders.length > 0) return '';
  return unacked === 0 ? 'It has no consumers.'
    : `It has no consumers. ${format.count(unacked)} went to basic.get, or to a consumer that was `
      + 'then cancelled.';
}

function showExplanation({ summary = '', findings = [] } = {}) {
  setText(byId('verdict'), findings.length > 0 ? '' : summary);
  mirror(byId('findings'), findings, () => element('li', {}, element('p'), element('p')),
    (node, { text, advice }) => [text, advice].forEach((sentences, at) =>
      setText(node.children[at], format.name(sentences))));
}

// `queue` is undefined if the selected queue no longer exists.
export function showDetail(selection, queue) {
  byId('detail').hidden = selection === null;
  if (selection === null) return;
  setText(byId('detail-name'), format.name(selection.name));
  byId('detail-gone').hidden = queue !== undefined;
  byId('detail-body').hidden = queue === undefined;
  if (queue === undefined) return;

  mirror(byId('detail-traits'), traitsOf(queue), () => element('li'),
    (node, trait) => setText(node, format.name(trait)));
  showExplanation(queue.explanation);
  showTimings(queue.details);
  charts.forEach((chart) => chart.show(queue));
  const holders = [...queue.holders ?? []].sort((a, b) =>
    b.messages_unacknowledged - a.messages_unacknowledged || (a.key < b.key ? -1 : 1));
  mirror(byId('holders'), holders.slice(0, HOLDERS_MAX), makeHolder, drawHolder);
  setText(byId('holders-note'), noteOn(queue));
  mirror(byId('detail-facts'), factsOf(queue),
    () => element('div', {}, element('dt'), element('dd')),
    (node, fact) => fact.forEach((text, at) => setText(node.children[at], text)));
}
