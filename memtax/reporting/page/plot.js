// A linear axis that covers the values and ends on round numbers.
function axis(values, from, to) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (high - low < 1e-9) [low, high] = [low - 0.01, high + 0.01];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= (high - low) / 5) * power;
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  const at = (value) => from + ((value / step - first) / (last - first)) * (to - from);
  at.ticks = Array.from({ length: last - first + 1 }, (_, index) => +((first + index) * step).toPrecision(10));
  return at;
}

const rule = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
const label = (text, x, y, anchor = "middle", kind = null) => svg("text", { class: kind, x, y, "text-anchor": anchor }, `${text}`);
const tip = (text) => svg("title", {}, text);
const shortened = (name) => (name.length > 12 ? `${name.slice(0, 5)}…${name.slice(-5)}` : name);
const chart = (width, height, name, ...parts) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name }, parts);

function scoreAxis(y, left, right) {
  return y.ticks.map((tick) => [rule("grid", left, y(tick), right, y(tick)), label(tick, left - 6, y(tick) + 4, "end")]);
}

// Each line's values are spread over `frames`. `phases` gives the frame on which each phase starts.
function frameChart({ lines, frames, chunk, phases, metric, width, height }) {
  const [left, right, top, bottom] = [40, width - 12, 22, height - 32];
  const x = (frame) => left + (frame / Math.max(frames - 1, 1)) * (right - left);
  const y = axis(lines.flatMap(({ values }) => [Math.min(...values), Math.max(...values)]), bottom, top);
  const chunks = Array.from({ length: Math.ceil(frames / chunk) }, (_, index) => index * chunk);
  const starts = Object.entries(phases).sort((a, b) => a[1] - b[1]);
  const path = ({ method, values }) => {
    const points = values.map((value, i) => `${x((i * (frames - 1)) / Math.max(values.length - 1, 1)).toFixed(1)},${y(value).toFixed(1)}`);
    return svg("polyline", { class: "curve", stroke: colour(method), points: points.join(" ") }, tip(method));
  };
  return chart(width, height, `${data.metrics[metric]} against frame`,
    scoreAxis(y, left, right),
    chunks.map((frame) => [frame > 0 && rule("chunk", x(frame), top, x(frame), bottom), label(frame, x(frame), bottom + 14)]),
    frames - 1 - chunks.at(-1) > frames / 15 && label(frames - 1, right, bottom + 14),
    starts.map(([name, frame], index) => [
      index > 0 && rule("phase", x(frame), top - 6, x(frame), bottom),
      label(name, (x(frame) + x(starts[index + 1]?.[1] ?? frames - 1)) / 2, top - 8, "middle", "phase-name"),
    ]),
    label(chunks.length > 1 ? "frame (dashes: a chunk starts)" : "frame", (left + right) / 2, height - 3),
    lines.map(path));
}
