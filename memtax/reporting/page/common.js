const data = JSON.parse(document.getElementById("data").textContent);
const PALETTE = ["#2f6fde", "#e8833a", "#1f9e6e", "#c8417b", "#7c5cd6", "#9a7b16", "#1aa3c0", "#d23f31", "#5b6b7f", "#7aa82b"];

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

const measured = data.methods.filter((name) => data.datasets.some((d) => d.groups.all.rows.some((r) => r.method === name)));
const colour = (method) => PALETTE[measured.indexOf(method) % PALETTE.length];
const swatch = (paint, text) => el("span", {}, el("span", { class: "dot", style: `background:${paint}` }), text);
const named = (method, suffix = "") => swatch(colour(method), method + suffix);
const empty = (text) => el("p", { class: "empty" }, text);
const noteList = (notes) => el("ul", { class: "notes" }, [...new Set(notes)].map((note) => el("li", {}, note)));
const flagName = (flag) => flag.replace("_", " ");
const plural = (count, word) => `${count} ${word}${count === 1 ? "" : "s"}`;

const score = (value, metric) => (value == null ? "–" : value.toFixed(metric === "psnr" ? 2 : 3).replace("-", "−"));
const signed = (value, metric) => (value < 0 ? "−" : "+") + score(Math.abs(value), metric);
const range = (found, metric) => `[${score(found.low, metric)}, ${score(found.high, metric)}]`;
const duration = (seconds) => (seconds < 120 ? `${+seconds.toPrecision(3)} s` : `${+(seconds / 60).toPrecision(3)} min`);

// What was not measured comes last, whichever way the order runs.
function ordered(items, key, direction) {
  const compare = (a, b) =>
    a == null || b == null ? (a == null) - (b == null) : direction * (typeof a === "string" ? a.localeCompare(b) : a - b);
  return items.map((item) => [key(item), item]).sort((a, b) => compare(a[0], b[0])).map(([, item]) => item);
}
