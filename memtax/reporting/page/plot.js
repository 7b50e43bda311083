// The drawing of the records in charts.py.

// Matplotlib's markers, by its names for them.
const MARKERS = {
  o: "M-4,0a4,4 0 1,0 8,0a4,4 0 1,0 -8,0",
  s: "M-3.6,-3.6h7.2v7.2h-7.2z",
  "^": "M0,-4.8L4.8,3.8H-4.8z",
  D: "M0,-5L5,0L0,5L-5,0z",
  v: "M0,4.8L4.8,-3.8H-4.8z",
  P: "M-1.6,-4.6h3.2v3h3v3.2h-3v3h-3.2v-3h-3v-3.2h3z",
  "<": "M-4.8,0L3.8,4.8V-4.8z",
  ">": "M4.8,0L-3.8,4.8V-4.8z",
};
const LINE_WIDTH = 1.8;
const MOST_MARKERS = 12;
const LETTER_WIDTH = 7;

const rule = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
const label = (text, x, y, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, `${text}`.replace(/^-/, "−"));
const painted = (style, ...parts) => svg("g", { class: "paint", style: `--own:${style.colour}` }, parts);
const marker = (style, x, y, tip) =>
  style.marker && svg("path", { class: "marker", d: MARKERS[style.marker], transform: `translate(${x},${y})` }, tip && svg("title", {}, tip));
const curve = (style, points) =>
  svg("polyline", { class: "curve", points, "stroke-width": LINE_WIDTH, "stroke-dasharray": style.dash.map((part) => part * LINE_WIDTH) });

// A method's sign in a legend, with its line or without.
function key(style, lined) {
  const width = lined ? 30 : 12;
  return svg("svg", { class: "key", width, height: 12, "aria-hidden": true },
    painted(style, lined && curve(style, [0, 6, width, 6]), marker(style, width / 2, 6)));
}

// A linear axis that covers the values. Unless it is given `ticks`, it ends on round numbers.
function axis(values, from, to, ticks = []) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (high - low < 1e-9) [low, high] = [low - 0.01, high + 0.01];
  if (!ticks.length) {
    const power = 10 ** Math.floor(Math.log10((high - low) / 5));
    const step = [1, 2, 5, 10].find((factor) => factor * power >= (high - low) / 5) * power;
    const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
    ticks = Array.from({ length: last - first + 1 }, (_, index) => +((first + index) * step).toPrecision(10)).map((at) => [at, at]);
    [low, high] = [first * step, last * step];
  }
  return Object.assign((value) => +(from + ((value - low) / (high - low)) * (to - from)).toFixed(1), { ticks });
}

function seriesMarks(series, index, x, y, chart) {
  const { style } = series;
  const every = series.x.length <= MOST_MARKERS ? 1 : Math.floor(series.x.length / 6);
  const tip = (i) => `${series.methods?.[i] ?? series.label}: ${score(series.y[i], chart)}`;
  return painted(style,
    series.x.length > 1 && curve(style, series.x.map((at, i) => [x(at), y(series.y[i])])),
    series.low.map((low, i) => low != null && rule("span", x(series.x[i]), y(low), x(series.x[i]), y(series.high[i]))),
    series.x.map((at, i) => i % every === Math.floor((index * every * 2) / 7) % every && marker(style, x(at), y(series.y[i]), tip(i))));
}

// The picture has the scale of its x axis as `place`.
function seriesPlot(chart, width, height) {
  const all = (name) => chart.series.flatMap((series) => series[name]).filter((value) => value != null);
  const extremes = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const [top, bottom, right] = [chart.phases.length ? 24 : 10, height - 36, width - 18];
  const y = axis(extremes([...all("y"), ...all("low"), ...all("high")]), bottom, top);
  const left = 28 + LETTER_WIDTH * Math.max(...y.ticks.map(([, text]) => `${text}`.length));
  const xs = [...extremes(all("x")), ...(chart.ticks.length ? chart.ticks.map(([at]) => at) : [0])];
  const x = axis(xs, left + 8, right - 8, chart.ticks);
  const starts = ordered(chart.phases, ([at]) => at, 1);
  const picture = svg("svg", { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${chart.title}: ${chart.y_title}` },
    y.ticks.map(([at, text]) => [rule("grid", left, y(at), right, y(at)), label(text, left - 6, y(at) + 4, "end")]),
    x.ticks.map(([at, text]) => [rule("axis", x(at), bottom, x(at), bottom + 4), label(text, x(at), bottom + 16)]),
    starts.map(([at, name], index) => [
      index > 0 && rule("phase", x(at), top - 6, x(at), bottom),
      label(name, (x(at) + x(starts[index + 1]?.[0] ?? xs[1])) / 2, top - 9),
    ]),
    label(chart.x_title, (left + right) / 2, height - 4),
    svg("g", { transform: "rotate(-90)" }, label(chart.y_title, -(top + bottom) / 2, 11)),
    chart.series.map((series, index) => seriesMarks(series, index, x, y, chart)));
  return Object.assign(picture, { place: x });
}

const legend = ({ series }) =>
  el("ul", { class: "legend" }, series.map((one) => el("li", { class: "named" }, key(one.style, one.x.length > 1), el("span", {}, one.label))));

// Names stand above their bars as text, where they can wrap, so none is ever shortened.
function barsPlot(chart, width) {
  const ends = chart.bars.flatMap(({ effect: { benefit, tax, net } }) =>
    [benefit.high ?? benefit.value, -(tax.high ?? tax.value), net.low ?? 0, net.high ?? 0]);
  const x = axis([0, ...ends], 22, width - 22);
  const strip = (height, attributes, ...parts) => svg("svg", { class: "plot", viewBox: `0 0 ${width} ${height}`, ...attributes }, parts);
  const whisker = (found, sign, y) => found.low != null && rule("whisker", x(sign * found.low), y, x(sign * found.high), y);
  const bar = (kind, found, sign) =>
    svg("rect", { class: kind, x: Math.min(x(0), x(sign * found.value)), y: 2, width: Math.abs(x(found.value) - x(0)), height: 14 });
  const row = ({ label: name, style, effect }) => {
    const words = ["benefit", "tax", "net"]
      .map((part) => `${part} ${score(effect[part].value, chart)}${effect[part].low == null ? "" : ` ${range(effect[part], chart)}`}`).join(", ");
    const noise = effect.seed_noise == null ? "" : ` · seed noise ${score(effect.seed_noise, chart)}`;
    return el("div", { class: "bar" },
      el("p", {},
        el("b", {}, name), " ",
        el("span", { class: "muted" }, `net ${signed(effect.net.value, chart)} · wins ${effect.wins}:${effect.losses} of ${effect.samples}${noise}`)),
      strip(28, { role: "img", "aria-label": words },
        svg("title", {}, words),
        x.ticks.map(([at]) => rule(at ? "grid" : "axis", x(at), 0, x(at), 28)),
        painted(style, bar("tax", effect.tax, -1), bar("benefit", effect.benefit, 1)),
        whisker(effect.tax, -1, 9), whisker(effect.benefit, 1, 9), whisker(effect.net, 1, 22),
        svg("circle", { class: "net", cx: x(effect.net.value), cy: 22, r: 3.5 })));
  };
  return [
    chart.bars.map(row),
    strip(36, { "aria-hidden": true }, x.ticks.map(([at, text]) => label(text, x(at), 14)), label(chart.x_title, width / 2, 32)),
  ];
}
