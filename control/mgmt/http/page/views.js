// The three lists: their columns, and where their items come from.

import { Drawing } from './chart.js';
import { makeBar, setBar, setText } from './dom.js';
import * as format from './format.js';

function words(title, text, options = {}) {
  return {
    title, kind: 'words', text,
    value: (item) => format.sortable(text(item)),
    draw(cell, item) {
      setText(cell, text(item));
      cell.title = cell.textContent;
      cell.classList.toggle('bad', options.isBad?.(item) ?? false);
    },
    ...options,
  };
}

const label = (title) =>
  words(title, (item) => item.label, { kind: 'name', value: (item) => item.order });

const name = (title, field, options) => words(title, (item) => format.name(item[field]), options);

function number(title, field, rank, show = format.count) {
  return {
    title, kind: 'number', rank,
    value: (item) => item[field],
    draw(cell, item) {
      setText(cell, show(item[field], item));
      cell.classList.toggle('zero', item[field] === 0);
    },
  };
}

function trend(title, series, rank) {
  return {
    title, kind: 'trend', rank,
    draw(cell, queue) {
      cell.drawing ??= new Drawing(series);
      if (cell.firstChild === null) cell.append(cell.drawing.svg);
      cell.drawing.draw(queue.history);
      cell.drawing.svg.style.visibility = cell.drawing.most > 0 ? '' : 'hidden';
    },
  };
}

// How much of its prefetch a consumer has used, or null if it has no such limit.
export const shareOfPrefetch = (consumer) => (consumer.ack_required && consumer.prefetch_count > 0
  ? consumer.messages_unacknowledged / consumer.prefetch_count : null);

const prefetchUsed = {
  title: 'Prefetch used', kind: 'share', rank: 1,
  draw(cell, consumer) {
    if (cell.firstChild === null) cell.append(makeBar('unacked'));
    setBar(cell.firstChild, shareOfPrefetch(consumer));
  },
};

function prefetch(limit, consumer) {
  if (!consumer.ack_required) return 'auto-ack';
  return limit > 0 ? format.count(limit) : 'no limit';
}

function roundTrip(microseconds) {
  if (microseconds === 0) return '–';
  return microseconds < 1000 ? `${microseconds} µs` : `${format.rate(microseconds / 1000)} ms`;
}

export const VIEWS = [
  {
    id: 'queues',
    title: 'Queues',
    sortedBy: 'Ready',
    items: (model) => [...model.queues.values()],
    count: (model) => model.queues.size,
    queueOf: (queue) => ({ vhost: queue.vhost, name: queue.name }),
    columns: [
      label('Queue'),
      name('Virtual host', 'vhost', { rank: 2 }),
      number('Ready', 'messages_ready'),
      number('Unacked', 'messages_unacknowledged'),
      trend('Messages', ['ready', 'unacked'], 1),
      number('Published/s', 'publish_rate', 1, format.rate),
      number('Delivered/s', 'deliver_rate', 2, format.rate),
      trend('Rates', ['publish', 'deliver'], 3),
      number('Oldest', 'oldest_ms', 3, format.age),
      number('Consumers', 'consumers', 2),
    ],
  },
  {
    id: 'consumers',
    title: 'Consumers',
    sortedBy: 'Unacked',
    items: (model) => model.consumers,
    count: (model) => model.total.consumers,
    queueOf: (consumer) => ({ vhost: consumer.vhost, name: consumer.queue_name }),
    columns: [
      label('Consumer'),
      name('Queue', 'queue_name', { kind: 'name' }),
      name('Virtual host', 'vhost', { rank: 3 }),
      words('Connection', format.peer, { kind: 'name', rank: 1 }),
      name('User', 'user', { rank: 2 }),
      number('Unacked', 'messages_unacknowledged'),
      number('Prefetch', 'prefetch_count', 1, prefetch),
      { ...prefetchUsed, rank: 2 },
    ],
  },
  {
    id: 'connections',
    title: 'Connections',
    sortedBy: 'Connection',
    items: (model) => model.connections,
    count: (model) => model.connections?.length ?? model.status.connections,
    columns: [
      label('Connection'),
      name('Client', 'client_properties', { kind: 'name', rank: 1 }),
      name('User', 'user'),
      name('Virtual host', 'vhost', { rank: 2 }),
      name('State', 'state', { isBad: (connection) => connection.state === 'blocked' }),
      words('TLS', (connection) => connection.ssl_protocol || '–', { rank: 3 }),
      number('Channels', 'channels', 1),
      number('Received', 'recv_oct', 2, format.bytes),
      number('Sent', 'send_oct', 2, format.bytes),
      number('Round trip', 'rtt_us', 3, roundTrip),
      { ...number('Age', 'connected_at', 3, (at) => format.duration(Date.now() - at)),
        value: (connection) => -connection.connected_at },
    ],
  },
];
