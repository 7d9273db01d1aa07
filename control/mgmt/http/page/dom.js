// Helpers that make and change elements. Strings are inserted only as text, never as markup.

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

// Unchanged text is left alone, so it stays selected and a screen reader does not repeat it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Gives `parent` one child for each item, and reuses its existing children.
export function mirror(parent, items, make, update) {
  while (parent.children.length > items.length) parent.lastChild.remove();
  while (parent.children.length < items.length) parent.append(make());
  items.forEach((item, at) => update(parent.children[at], item, at));
}

export const makeBar = (classes = '') =>
  element('div', { class: `bar ${classes}` }, element('div'));

// A share of null means that there is no limit to measure against, and hides the bar.
export function setBar(bar, share) {
  bar.style.visibility = share === null ? 'hidden' : '';
  bar.firstChild.style.width = `${100 * Math.min(share ?? 0, 1)}%`;
}
