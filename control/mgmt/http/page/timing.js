// The selected queue's two histograms.

import { byId, element, mirror, setText } from './dom.js';
import * as format from './format.js';

const KINDS = [
  { title: 'Waiting', column: 'wait_histogram', hue: 'ready' },
  { title: 'To ack', column: 'ack_histogram', hue: 'unacked' },
];

function span(milliseconds) {
  if (milliseconds < 1000) return `${format.rate(milliseconds)} ms`;
  if (milliseconds < 60000) return `${format.rate(milliseconds / 1000)} s`;
  return milliseconds < 3600000 ? `${format.rate(milliseconds / 60000)} min`
    : `${format.rate(milliseconds / 3600000)} h`;
}

const makeBucket = () => element('li', {}, element('div', {}, element('div')), element('span'));

const makeTiming = () => element('figure', {},
  element('figcaption', {}, element('span'), element('span', { class: 'quiet' })), element('ul'));

// The keys are upper bounds in milliseconds, which an object keeps in ascending order.
function drawTiming(node, { title, hue, histogram: { sum_us: sumUs, ...counts } }) {
  const [caption, list] = node.children;
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const most = Math.max(1, ...Object.values(counts));
  node.className = hue;
  setText(caption.firstChild, title);
  setText(caption.lastChild, total === 0 ? 'none yet'
    : `${format.count(total)} so far, ${span(sumUs / total / 1000)} on average`);
  mirror(list, Object.entries(counts), makeBucket, (bucket, [bound, count]) => {
    const label = bound === 'more' ? bound : span(Number(bound));
    setText(bucket.lastChild, label);
    bucket.title = `${format.count(count)} took ${bound === 'more' ? '' : 'up to '}${label}`;
    bucket.firstChild.firstChild.style.height = count > 0 ? `max(2px, ${100 * count / most}%)` : 0;
  });
}

export function showTimings(details) {
  const timings = details === undefined ? []
    : KINDS.map((kind) => ({ ...kind, histogram: details[kind.column] }));
  mirror(byId('timings'), timings, makeTiming, drawTiming);
}
