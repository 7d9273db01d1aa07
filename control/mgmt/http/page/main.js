// Wires the page's parts together, and keeps the user's choice of list and of queue.

import { showDetail } from './detail.js';
import { byId, element, setAttributes, setText } from './dom.js';
import { Feed } from './feed.js';
import * as format from './format.js';
import { Model, queueKey } from './model.js';
import { showOverview, showTrouble } from './overview.js';
import { Table } from './table.js';
import { VIEWS } from './views.js';

// The delay before a selected queue is fetched, so that a held arrow key fetches only the last one.
const DEBOUNCE_MS = 200;

const model = new Model();
const views = VIEWS.map((view) => ({
  ...view,
  tab: element('button', { id: `tab-${view.id}`, type: 'button', role: 'tab' },
    view.title, element('span')),
  table: new Table({
    ...view,
    chose: (item, isOpened) => view.queueOf && select(view.queueOf(item), isOpened),
  }),
}));
const feed = new Feed({ ask, answered, failed: (trouble) => showTrouble(trouble, answeredAt) });
let current = views[0];
let selection = null;
let answeredAt = null;
let debounce;

function ask() {
  const about = selection === null ? ''
    : `&vhost=${format.encoded(selection.vhost)}&queue=${format.encoded(selection.name)}`;
  return { query: `view=${current.id}${about}`, key: selection?.key };
}

function answered(question, answer, intervalMs, followsGap) {
  answeredAt = new Date();
  model.take(answer, intervalMs, followsGap);
  model.takeSelection(question.key, answer);
  showTrouble(null);
  showOverview(model);
  showList();
  showSelection();
}

const showSelection = () => showDetail(selection, model.queues.get(selection?.key));

function showList() {
  if (answeredAt === null) return;
  for (const view of views) {
    const count = view.count(model);
    setText(view.tab.lastChild, count === undefined ? '' : format.count(count));
  }
  current.table.show(current.items(model));
  showMatches();
}

function showMatches() {
  const text = `${format.count(current.table.shown.length)} found`;
  setText(byId('matches'), byId('filter').value === '' ? '' : text);
}

function select({ vhost, name }, isOpened) {
  selection = { vhost, name, key: queueKey(vhost, name) };
  showSelection();
  if (isOpened) byId('detail').scrollIntoView({ block: 'nearest' });
  clearTimeout(debounce);
  debounce = setTimeout(() => feed.refresh(), DEBOUNCE_MS);
}

function unselect() {
  if (byId('detail').contains(document.activeElement)) current.table.node.focus();
  selection = null;
  views.forEach((view) => view.table.unchoose());
  showSelection();
}

function open(view) {
  current = view;
  for (const { tab } of views) {
    setAttributes(tab, { 'aria-selected': tab === view.tab, tabindex: tab === view.tab ? 0 : -1 });
  }
  byId('list').setAttribute('aria-labelledby', view.tab.id);
  byId('list').replaceChildren(view.table.node);
  view.table.filter(byId('filter').value);
  showList();
  feed.refresh();
}

byId('tabs').append(...views.map((view) => view.tab));
views.forEach((view) => view.tab.addEventListener('click', () => open(view)));
byId('tabs').addEventListener('keydown', ({ key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step === undefined) return;
  open(views.at((views.indexOf(current) + step) % views.length));
  current.tab.focus();
});
byId('filter').addEventListener('input', ({ target }) => {
  current.table.filter(target.value);
  showMatches();
});
byId('detail-close').addEventListener('click', unselect);
document.addEventListener('keydown', (event) => {
  if (event.target === byId('filter')) return;
  if (event.key === 'Escape') unselect();
  if (event.key === '/') {
    event.preventDefault();
    byId('filter').focus();
  }
});
open(current);
