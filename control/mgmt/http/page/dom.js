// Makes and changes elements. Text only ever goes in as text.

export const byId = (id) => document.getElementById(id);

export function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export function element(tag, attributes = {}, ...children) {
  const node = setAttributes(document.createElement(tag), attributes);
  node.append(...children);
  return node;
}

export const shape = (tag, attributes) =>
  setAttributes(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes);

// Text that stays the same keeps its selection, and is not read out again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Gives `parent` one child for each item, reusing those that it has.
export function mirror(parent, items, make, update) {
  while (parent.children.length > items.length) parent.lastChild.remove();
  while (parent.children.length < items.length) parent.append(make());
  items.forEach((item, at) => update(parent.children[at], item, at));
}

export const makeBar = (classes = '') =>
  element('div', { class: `bar ${classes}` }, element('div'));

// With a share of null there is nothing to measure against, and no bar.
export function setBar(bar, share) {
  bar.style.visibility = share === null ? 'hidden' : '';
  bar.firstChild.style.width = `${100 * Math.min(share ?? 0, 1)}%`;
}
