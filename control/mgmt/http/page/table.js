// A list of any length that can be sorted and filtered. Only the rows in sight are in the document.
//
// An item has a `key`, and an `order` that breaks ties. A column has a `title` and a `kind`, which
// is its class; `draw(cell, item)`; `value(item)` if it can be sorted by; and `text(item)` if the
// filter looks at it.

import { element, mirror, setAttributes } from './dom.js';

const ROW_PIXELS = 34;
const SPARE_ROWS = 4;
// Rows are not re-sorted for this long after the pointer or a key has moved among them.
const STEADY_MS = 2000;

const compare = (a, b) => (a < b ? -1 : Number(a > b));
const classOf = (column) => `${column.kind} rank-${column.rank ?? 0}`;

export class Table {
  shown = [];
  #items;
  #words = [];
  #sorted;
  #descends;
  #chosenKey;
  #steadyUntil = 0;

  constructor({ title, columns, sortedBy, chose }) {
    Object.assign(this, { title, columns, chose });
    this.heads = columns.map((column) => this.#makeHead(column));
    this.body = element('div', { role: 'rowgroup' });
    this.note = element('p', { class: 'note' });
    this.node = element('div', { class: 'grid', role: 'grid', tabindex: 0, 'aria-label': title },
      element('div', { class: 'row head', role: 'row', 'aria-rowindex': 1 }, ...this.heads),
      this.body, this.note);
    this.node.addEventListener('scroll', () => this.#draw());
    this.node.addEventListener('keydown', (event) => this.#onKey(event));
    this.body.addEventListener('click', (event) => {
      const row = event.target.closest('.row');
      if (row !== null) this.#choose(row.item, true);
    });
    this.body.addEventListener('pointermove', () => this.#steady());
    new ResizeObserver(() => this.#draw()).observe(this.node);
    this.#sortBy(columns.find((column) => column.title === sortedBy));
  }

  // `items` is undefined while they are being fetched.
  show(items) {
    this.#items = items;
    const searched = this.columns.filter((column) => column.text);
    const matches = (item) => {
      const text = searched.map((column) => column.text(item)).join('\n').toLowerCase();
      return this.#words.every((word) => text.includes(word));
    };
    const places = performance.now() < this.#steadyUntil
      && new Map(this.shown.map((item, at) => [item.key, at]));
    const value = places ? (item) => places.get(item.key) ?? Infinity : this.#sorted.value;
    const sign = this.#descends && !places ? -1 : 1;
    this.shown = (items ?? [])
      .filter((item) => this.#words.length === 0 || matches(item))
      .map((item) => [value(item), item])
      .sort(([a, first], [b, second]) => sign * compare(a, b)
        || compare(first.order, second.order) || compare(first.key, second.key))
      .map(([, item]) => item);
    this.#draw();
  }

  filter(text) {
    this.#words = text.toLowerCase().split(' ').filter(Boolean);
    this.#rearrange();
  }

  unchoose() {
    this.#chosenKey = undefined;
    this.#draw();
  }

  #makeHead(column) {
    const head = element('div', { role: 'columnheader', class: classOf(column) });
    if (column.value === undefined) {
      head.append(column.title);
    } else {
      head.append(element('button', { type: 'button' }, column.title));
      head.firstChild.addEventListener('click', () => this.#sortBy(column));
    }
    return head;
  }

  #sortBy(column) {
    this.#descends = column === this.#sorted ? !this.#descends : column.kind === 'number';
    this.#sorted = column;
    this.heads.forEach((head) => head.removeAttribute('aria-sort'));
    this.heads[this.columns.indexOf(column)]
      .setAttribute('aria-sort', this.#descends ? 'descending' : 'ascending');
    this.#rearrange();
  }

  #rearrange() {
    this.#steadyUntil = 0;
    this.node.scrollTop = 0;
    this.show(this.#items);
  }

  #steady() {
    this.#steadyUntil = performance.now() + STEADY_MS;
  }

  #choose(item, isOpened) {
    this.#chosenKey = item.key;
    this.#draw();
    this.chose(item, isOpened);
  }

  #onKey(event) {
    if (event.target !== this.node || this.shown.length === 0) return;
    const at = this.shown.findIndex((item) => item.key === this.#chosenKey);
    const page = Math.max(1, Math.floor(this.node.clientHeight / ROW_PIXELS) - 2);
    const wanted = {
      ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page,
      Home: 0, End: Infinity, Enter: at,
    }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    this.#steady();
    const to = Math.max(0, Math.min(wanted, this.shown.length - 1));
    // The header row takes up one row of the view.
    const least = (to + 2) * ROW_PIXELS - this.node.clientHeight;
    this.node.scrollTop = Math.min(Math.max(this.node.scrollTop, least), to * ROW_PIXELS);
    this.#choose(this.shown[to], event.key === 'Enter');
  }

  #makeRow() {
    return element('div', { class: 'row', role: 'row' }, ...this.columns.map(
      (column) => element('div', { role: 'gridcell', class: classOf(column) })));
  }

  #drawRow(row, item, at) {
    const isChosen = item.key === this.#chosenKey;
    row.item = item;
    row.style.top = `${at * ROW_PIXELS}px`;
    setAttributes(row, { id: `row-${at}`, 'aria-rowindex': at + 2, 'aria-selected': isChosen });
    if (isChosen) this.node.setAttribute('aria-activedescendant', row.id);
    this.columns.forEach((column, cell) => column.draw(row.children[cell], item));
  }

  #draw() {
    const { node, shown } = this;
    this.body.style.height = `${shown.length * ROW_PIXELS}px`;
    const first = Math.max(0, Math.floor(node.scrollTop / ROW_PIXELS) - SPARE_ROWS);
    const count = Math.ceil(node.clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS;
    node.setAttribute('aria-rowcount', shown.length + 1);
    node.removeAttribute('aria-activedescendant');
    mirror(this.body, shown.slice(first, first + count), () => this.#makeRow(),
      (row, item, at) => this.#drawRow(row, item, first + at));
    this.note.hidden = shown.length > 0;
    this.note.textContent = this.#emptiness();
  }

  #emptiness() {
    if (this.#items === undefined) return 'Loading…';
    return this.#items.length > 0 ? 'Nothing matches the filter.'
      : `There are no ${this.title.toLowerCase()}.`;
  }
}
