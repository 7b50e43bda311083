const [CHART_WIDTH, CHART_HEIGHT] = [420, 230];

function effectChart(rows, metric) {
  const [left, right, top] = [92, CHART_WIDTH - 80, 6];
  const step = Math.max(36, Math.min(72, (CHART_HEIGHT - 40) / rows.length));
  const bottom = top + step * rows.length;
  const ends = rows.flatMap(({ effect: { benefit, tax, net } }) =>
    [benefit.high ?? benefit.value, -(tax.high ?? tax.value), net.low ?? 0, net.high ?? 0]);
  const x = axis([0, ...ends], left + 8, right);
  const describe = (name, found) =>
    tip(`${name} ${score(found.value, metric)} ${found.no_interval ? `(${found.no_interval})` : range(found, metric)}`);
  const whisker = (found, sign, y) => !found.no_interval && rule("whisker", x(sign * found.low), y, x(sign * found.high), y);
  const bar = (name, found, sign, y) => [
    svg("rect", { class: name, x: Math.min(x(0), x(sign * found.value)), y: y - 13, width: x(found.value) - x(0), height: 16, rx: 2 },
      describe(name, found)),
    whisker(found, sign, y - 5),
  ];
  const row = ({ method, effect }, index) => {
    const y = top + step * (index + 0.5);
    return svg("g", { "data-method": method },
      svg("g", {}, tip(method), label(shortened(method), left - 4, y - 2, "end", "name")),
      label(plural(effect.samples, "sample"), left - 4, y + 11, "end"),
      bar("tax", effect.tax, -1, y), bar("benefit", effect.benefit, 1, y),
      whisker(effect.net, 1, y + 9),
      svg("circle", { class: "net", cx: x(effect.net.value), cy: y + 9, r: 4 }, describe("net", effect.net)),
      label(`net ${signed(effect.net.value, metric)}`, CHART_WIDTH, y - 2, "end", "name"),
      label(`wins ${effect.wins}:${effect.losses}`, CHART_WIDTH, y + 11, "end"));
  };
  return chart(CHART_WIDTH, bottom + 18, "Benefit and tax",
    x.ticks.map((tick) => [rule(tick ? "grid" : "axis", x(tick), top, x(tick), bottom), label(tick, x(tick), bottom + 14)]),
    rows.map(row));
}

function drawEffects(dataset, group, metric) {
  const all = dataset.comparisons.map(({ method, effects }) =>
    ({ method, effect: effects.find((effect) => effect.group === group && effect.metric === metric) }));
  const rows = ordered(all.filter((row) => row.effect), (row) => row.effect.net.value, -1);
  const absent = all.filter((row) => !row.effect).map((row) => row.method);
  const lacking = rows.flatMap(({ effect }) => [effect.benefit, effect.tax, effect.net]).filter((found) => found.no_interval);
  const notes = new Set([...dataset.comparisons.flatMap((one) => one.notes), ...lacking.map((found) => `No interval: ${found.no_interval}.`)]);
  fill($("#effects .body"),
    el("p", { class: "lead" }, `${data.metrics[metric]} against `, el("b", {}, dataset.reference), ` on shared samples. ${dataset.whyReference}`),
    !all.length && empty("Benefit and tax need a second method."),
    rows.length > 0 && [
      effectChart(rows, metric),
      el("div", { class: "legend" }, swatch("var(--tax)", "tax"), swatch("var(--benefit)", "benefit"), swatch("var(--ink)", "net"),
        el("span", { class: "muted" }, "lines: 95% intervals; wins:losses")),
    ],
    absent.length > 0 && el("p", { class: rows.length ? "small" : "empty" }, `Not compared here: ${absent.join(", ")}.`),
    notes.size > 0 && el("details", { class: "small", open: absent.length ? "" : null },
      el("summary", {}, `${plural(notes.size, "note")} on these comparisons`), noteList(notes)));
}

function drawTimeline({ timeline, rows }, metric) {
  const body = $("#timeline .body");
  if (!timeline) return fill(body, empty("No frame-by-frame scores here. A revisit task compares only its last frame with its first."));
  const lines = timeline.lines.map((line) => ({ ...line, values: line.curves[metric] })).filter((line) => line.values);
  if (!lines.length) return fill(body, empty(`${data.metrics[metric]} was not measured.`));
  const mark = (method) => (rows.find((row) => row.method === method).ranked ? "" : " †");
  fill(body,
    el("p", { class: "lead" }, `Mean ${data.metrics[metric]} over the samples with ground truth.`),
    frameChart({ ...timeline, lines, metric, width: CHART_WIDTH, height: CHART_HEIGHT }),
    el("div", { class: "legend" }, lines.map((line) => named(line.method, `${mark(line.method)} (n = ${line.samples})`))),
    el("p", { class: "small" },
      Object.keys(timeline.phases).length > 0 && "Phases are marked at their median start; each sample below has its own. ",
      timeline.stretched && `Shorter videos are stretched to ${timeline.frames} frames.`));
}

function speedChart(rows, metric) {
  const [left, right, top, bottom] = [40, CHART_WIDTH - 16, 22, CHART_HEIGHT - 32];
  const [unit, unitName] = rows.some((row) => row.seconds > 300) ? [60, "minutes"] : [1, "seconds"];
  const ends = (found) => [found.low ?? found.value, found.high ?? found.value];
  const x = axis([0, ...rows.map((row) => row.seconds / unit)], left, right);
  const y = axis(rows.flatMap((row) => ends(row.scores[metric])), bottom, top);
  const point = (row) => {
    const found = row.scores[metric];
    const [cx, [low, high], paint] = [x(row.seconds / unit), ends(found), colour(row.method)];
    return [
      svg("line", { stroke: paint, x1: cx, x2: cx, y1: y(low), y2: y(high) }),
      svg("circle", { cx, cy: y(found.value), r: 5.5, fill: row.ranked ? paint : "#fff", stroke: paint },
        tip(`${row.method}: ${score(found.value, metric)} in ${duration(row.seconds)}`)),
    ];
  };
  return chart(CHART_WIDTH, CHART_HEIGHT, `${data.metrics[metric]} against generation time`,
    scoreAxis(y, left, right),
    x.ticks.map((tick) => label(tick, x(tick), bottom + 14)),
    label(`mean ${unitName} to generate a sample`, (left + right) / 2, CHART_HEIGHT - 3),
    rows.map(point));
}

function drawSpeed(board, metric) {
  const rows = board.rows.filter((row) => row.seconds != null && row.scores[metric]);
  const absent = board.rows.filter((row) => !rows.includes(row)).map((row) => row.method);
  fill($("#speed .body"),
    el("p", { class: "lead" }, `Mean ${data.metrics[metric]}. Times leave out loading and scoring.`),
    rows.length > 0 && [
      speedChart(rows, metric),
      el("div", { class: "legend" }, rows.map((row) => named(row.method, row.ranked ? "" : " †"))),
    ],
    absent.length > 0 && el("p", { class: rows.length ? "small" : "empty" }, `No generation time or no score: ${absent.join(", ")}.`));
}
