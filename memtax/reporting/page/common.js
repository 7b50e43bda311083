const data = JSON.parse(document.getElementById("data").textContent);

const $ = (selector) => document.querySelector(selector);

// Strings enter the page only as text nodes and attribute values, so no prompt or name can become markup.
function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const el = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const when = (condition) => (condition ? "" : null);
const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el("code", {}, part) : part));
const empty = (text) => el("p", { class: "empty" }, prose(text));
const small = (text) => text && el("p", { class: "small" }, prose(text));
const tags = (words) => words.map((word) => [" ", el("span", { class: "tag" }, word)]);
const breakable = (name) => name.split(/(?<=[_/])/).map((part) => [part, el("wbr")]);
const named = (method) => el("span", { class: "named" }, data.methods[method] && key(data.methods[method], false), el("span", {}, breakable(method)));

const score = (value, { digits }) => (value == null ? "–" : (+value.toFixed(digits)).toFixed(digits).replace("-", "−"));
const signed = (value, scale) => (value < 0 ? "−" : "+") + score(Math.abs(value), scale);
const range = (found, scale) => `[${score(found.low, scale)}, ${score(found.high, scale)}]`;

// What was not measured comes last, whichever way the order runs.
function ordered(items, by, direction) {
  const compare = (a, b) =>
    a == null || b == null
      ? (a == null) - (b == null)
      : direction * (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  return items.map((item) => [by(item), item]).sort((a, b) => compare(a[0], b[0])).map(([, item]) => item);
}

// Each column has a `title` and a `cell`, and may have a `heading` of its own. On a phone, each row becomes a card.
function table(name, columns, rows, attributesOf = () => ({})) {
  const kind = (column) => (column.number ? "number" : null);
  const heading = (column) => el("th", { class: kind(column), "aria-sort": column.sorted }, column.heading ?? column.title);
  const cell = (row) => (column, index) =>
    el(index ? "td" : "th", { class: kind(column), "data-title": column.title }, el("div", {}, column.cell(row)));
  return el("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": name },
    el("table", { class: "stacking" },
      el("thead", {}, el("tr", {}, columns.map(heading))),
      el("tbody", {}, rows.map((row) => el("tr", attributesOf(row), columns.map(cell(row)))))));
}
