// The last few minutes of stats. One timeline holds the sample times for every history.

export const SAMPLES = 121;
export const SERIES = {
  ready: { title: 'Ready', column: 'messages_ready' },
  unacked: { title: 'Unacknowledged', column: 'messages_unacknowledged' },
  publish: { title: 'Published/s', column: 'publish_rate' },
  deliver: { title: 'Delivered/s', column: 'deliver_rate' },
  ack: { title: 'Acknowledged/s', column: 'ack_rate' },
};
export const COLUMNS = Object.values(SERIES).map((series) => series.column);

export class Timeline {
  newest = -1; // samples are numbered from 0
  intervalMs = 1000;
  #times = new Float64Array(SAMPLES);
  #gaps = new Uint8Array(SAMPLES);

  advance(intervalMs, followsGap) {
    this.intervalMs = intervalMs;
    this.newest++;
    this.#times[this.newest % SAMPLES] = Date.now();
    this.#gaps[this.newest % SAMPLES] = followsGap;
  }

  // Charts start with half a minute, and widen as there is more to show.
  get spanMs() {
    return this.intervalMs * Math.min(SAMPLES - 1, 30 * Math.max(1, Math.ceil(this.newest / 30)));
  }

  ageMs(sample) {
    return this.#times[this.newest % SAMPLES] - this.#times[sample % SAMPLES];
  }

  followsGap(sample) {
    return this.#gaps[sample % SAMPLES] === 1;
  }
}

export class History {
  #values = null; // a queue that has always been empty and idle needs none

  constructor(timeline) {
    this.timeline = timeline;
    this.first = timeline.newest;
  }

  record(stats) {
    if (this.#values === null && COLUMNS.every((column) => stats[column] === 0)) return;
    this.#values ??= new Float32Array(SAMPLES * COLUMNS.length);
    const start = (this.timeline.newest % SAMPLES) * COLUMNS.length;
    COLUMNS.forEach((column, at) => { this.#values[start + at] = stats[column]; });
  }

  // Returns the samples within the timeline's span, oldest first.
  points(series) {
    const { timeline } = this;
    const column = COLUMNS.indexOf(SERIES[series].column);
    const oldest = Math.max(this.first, timeline.newest - SAMPLES + 1);
    const points = [];
    for (let sample = oldest; sample <= timeline.newest; sample++) {
      const ageMs = timeline.ageMs(sample);
      if (ageMs > timeline.spanMs) continue;
      const value = this.#values?.[(sample % SAMPLES) * COLUMNS.length + column] ?? 0;
      points.push({ ageMs, value, followsGap: timeline.followsGap(sample) });
    }
    return points;
  }
}
