// Making elements. Strings only ever become text nodes, so no name from a model is markup.

/** Shows control characters and direction overrides, as the terminal does. */
function printable(text) {
  return String(text).replace(
    /[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (c) => '\\x' + c.charCodeAt(0).toString(16).padStart(2, '0'));
}

/** Attributes that start with "on" are listeners. Null and false are left out, as children too. */
function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith('on')) element.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false)
      element.append(child instanceof Node ? child : printable(child));
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

function refill(element, ...children) {
  element.replaceChildren();
  return fill(element, {}, children);
}

function button(label, onclick, attributes = {}) {
  return html('button', {type: 'button', onclick, ...attributes}, label);
}

/** Our own sentences have commands in backquotes. */
function prose(text) {
  return text.split('`').map((part, i) => (i % 2 ? html('code', {}, part) : part));
}

function section(id, title, note, ...children) {
  return html('section', {id, 'aria-labelledby': id + '-title'},
    html('h2', {id: id + '-title'}, title), note && html('p', {class: 'note'}, prose(note)), children);
}

/** `rows` are pairs of a label and a value; those without a value are left out. */
function facts(rows) {
  return html('dl', {class: 'facts'}, rows.filter(([, value]) => value != null && value !== false)
    .map(([label, value]) => [html('dt', {}, label), html('dd', {}, value)]));
}

function simpleTable(columns, rows) {
  return html('div', {class: 'scroll', tabindex: 0}, html('table', {},
    html('thead', {}, html('tr', {}, columns.map((name) => html('th', {scope: 'col'}, name)))),
    html('tbody', {}, rows.map((row) => html('tr', {}, row.map((cell) => html('td', {}, cell)))))));
}
