// The page's state: the latest answer as objects, and each queue's history.

import * as format from './format.js';
import { COLUMNS, History, Timeline } from './history.js';

const SUMMED = [...COLUMNS, 'consumers'];

function fill(record, columns, row) {
  columns.forEach((column, at) => { record[column] = row[at] ?? 0; });
  return record;
}

const records = (listing) => listing?.rows.map((row) => fill({}, listing.columns, row));

// An escaped name never contains a line feed.
export const queueKey = (vhost, name) => `${vhost}\n${name}`;

function describeConsumer(consumer) {
  return Object.assign(consumer, {
    key: `${consumer.channel_pid}\n${consumer.consumer_tag}`,
    label: format.name(consumer.consumer_tag),
    order: format.sortable(consumer.consumer_tag),
  });
}

function describeConnection(connection) {
  const label = format.peer(connection);
  return Object.assign(connection, { key: connection.pid, label, order: format.sortable(label) });
}

export class Model {
  timeline = new Timeline();
  total = { history: new History(this.timeline) };
  queues = new Map();
  consumers;
  connections;
  status = {};
  loads = [];

  constructor() {
    this.total.history.first = 0;
  }

  take(answer, intervalMs, followsGap) {
    this.timeline.advance(intervalMs, followsGap);
    this.#takeQueues(answer.queues);
    this.#takeStatus(answer.status, followsGap);
    this.user = answer.user;
    this.consumers = records(answer.consumers)?.map(describeConsumer);
    this.connections = records(answer.connections)?.map(describeConnection);
  }

  // Stores the answer's details of the queue that was selected when the request was sent.
  takeSelection(key, answer) {
    const queue = this.queues.get(key);
    if (queue === undefined) return;
    [queue.details] = records(answer.selected);
    queue.explanation = answer.explanation;
    queue.holders = records(answer.holders).map(describeConsumer);
  }

  #newQueue(key, name) {
    const history = new History(this.timeline);
    return { key, history, label: format.name(name), order: format.sortable(name) };
  }

  #takeQueues({ columns, rows }) {
    const known = this.queues;
    this.queues = new Map();
    for (const column of SUMMED) this.total[column] = 0;
    for (const row of rows) {
      const [vhost, name] = row;
      const key = queueKey(vhost, name);
      const queue = fill(known.get(key) ?? this.#newQueue(key, name), columns, row);
      queue.history.record(queue);
      this.queues.set(key, queue);
      for (const column of SUMMED) this.total[column] += queue[column];
    }
    this.total.history.record(this.total);
  }

  // A thread's load is known from its second sample on.
  #takeStatus(status, followsGap) {
    const before = this.status;
    const elapsedUs = 1000 * (status.uptime_ms - before.uptime_ms);
    this.loads = (status.threads ?? []).map((thread, at) => {
      const busyUs = thread.busy_us - before.threads?.[at]?.busy_us;
      const isKnown = !followsGap && elapsedUs > 0 && busyUs >= 0;
      return { ...thread, share: isKnown ? Math.min(busyUs / elapsedUs, 1) : null };
    });
    this.status = status;
  }
}
