// Draws histories: as charts with a legend and a scale, and as small trends in the rows of a list.

import { element, setText, shape } from './dom.js';
import * as format from './format.js';
import { SERIES } from './history.js';

const SIZE = 1000; // the drawing's width and height, before it is stretched to fit

// Rounds up to 1, 1.2, 1.5, 2 and so on, times a power of ten.
function roundUp(value) {
  if (value <= 10) return Math.max(1, Math.ceil(value));
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((step) => step * power >= value);
}

// Splits the points where the page was not polling. Each stretch is a list of [x, y].
function stretchesOf(points, spanMs, top) {
  const stretches = [];
  for (const { ageMs, value, followsGap } of points) {
    if (followsGap || stretches.length === 0) stretches.push([]);
    stretches.at(-1).push([1 - ageMs / spanMs, 1 - value / top].map((at) => Math.round(SIZE * at)));
  }
  return stretches;
}

const lineOf = (stretch) => `M${stretch.join('L')}h0`;
const areaOf = (stretch) => `${lineOf(stretch)}V${SIZE}H${stretch[0][0]}Z`;

export class Drawing {
  svg = shape('svg', {
    viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: 'none', 'aria-hidden': true,
  });

  constructor(series) {
    this.series = series;
    this.area = shape('path', { class: `area ${series[0]}` });
    this.lines = series.map((name) => shape('path', { class: `line ${name}` }));
    this.svg.append(this.area, ...this.lines);
  }

  draw(history) {
    this.points = this.series.map((name) => history.points(name));
    this.most = Math.max(0, ...this.points.flat().map((point) => point.value));
    this.top = roundUp(this.most);
    this.points.forEach((points, at) => {
      const stretches = stretchesOf(points, history.timeline.spanMs, this.top);
      this.lines[at].setAttribute('d', stretches.map(lineOf).join(''));
      if (at === 0) this.area.setAttribute('d', stretches.map(areaOf).join(''));
    });
  }
}

// The legend shows the latest values, or those at the time under the pointer.
export class Chart {
  #subject;
  #pointer = null; // from 0 at the left edge to 1

  constructor(figure, series) {
    const label = (place, text = '') =>
      element('span', { class: place, 'aria-hidden': true }, text);
    this.drawing = new Drawing(series);
    this.drawing.svg.prepend(shape('path', {
      class: 'rules', d: [0, SIZE / 2, SIZE].map((y) => `M0,${y}H${SIZE}`).join(''),
    }));
    this.values = series.map(() => element('b', {}, '–'));
    [this.top, this.start, this.end, this.cursor] = ['top', 'start', 'end', 'cursor'].map(
      (place) => label(place));
    this.cursor.hidden = true;
    const plot = element('div', { class: 'plot' }, this.drawing.svg, this.top, label('floor', '0'),
      this.start, this.end, this.cursor);
    figure.classList.add('chart');
    figure.append(element('figcaption', {}, ...series.map((name, at) => element(
      'div', { class: name }, element('span', {}, SERIES[name].title), this.values[at]))), plot);
    plot.addEventListener('pointermove', ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      this.#point((clientX - left) / width);
    });
    plot.addEventListener('pointerleave', () => this.#point(null));
  }

  // The subject is one queue, or the total of all queues.
  show(subject) {
    this.#subject = subject;
    this.drawing.draw(subject.history);
    setText(this.top, format.brief(this.drawing.top));
    setText(this.start, `${format.duration(subject.history.timeline.spanMs)} ago`);
    this.#point(this.#pointer);
  }

  #point(pointer) {
    this.#pointer = pointer;
    if (this.#subject === undefined) return;
    const { spanMs } = this.#subject.history.timeline;
    const { points, series } = this.drawing;
    const at = pointer === null ? -1
      : points[0].findIndex((point) => point.ageMs <= (1 - pointer) * spanMs);
    series.forEach((name, line) => setText(this.values[line], format.rate(
      at < 0 ? this.#subject[SERIES[name].column] : points[line][at].value)));
    const ageMs = at < 0 ? 0 : points[0][at].ageMs;
    this.cursor.hidden = at < 0;
    this.cursor.style.left = `${100 * (1 - ageMs / spanMs)}%`;
    setText(this.end, ageMs === 0 ? 'now' : `at ${format.duration(ageMs)} ago`);
  }
}

// Makes the three charts whose <figure> elements have ids that start with `prefix`.
export function chartsOf(prefix) {
  const parts = { ready: ['ready'], unacked: ['unacked'], rates: ['publish', 'deliver', 'ack'] };
  return Object.entries(parts).map(
    ([part, series]) => new Chart(document.getElementById(`${prefix}-${part}`), series));
}
