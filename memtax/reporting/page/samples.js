const SAMPLE_CHART_HEIGHT = 190;
const COMMANDED_STYLE = { colour: "#8c8c8c", marker: null, dash: [4, 1.5] };

// Every sample is judged by the same methods: the one chosen, or the ranked ones, or else the one with most results.
function judgesOf({ board, column, order }) {
  const measured = board.rows.filter((row) => row.scores[column?.name]);
  const ranked = measured.filter((row) => row.ranked);
  return order ? [order] : (ranked.length ? ranked : ordered(measured, (row) => row.scored, -1).slice(0, 1)).map((row) => row.method);
}

// The samples that match, worst first, each with its `mean`.
function listedSamples(view) {
  const judges = judgesOf(view);
  const mean = (sample) => {
    const values = sample.runs.filter((run) => judges.includes(run.method)).map((run) => run.scores?.[view.column?.name]);
    return !values.length || values.some((value) => value == null) ? null : values.reduce((a, b) => a + b) / values.length;
  };
  const words = (sample) => [sample.id, ...sample.prompts, ...sample.runs.filter((run) => !view.order || run.method === view.order).flatMap(flagsOf)];
  const matches = (sample) => words(sample).some((text) => text.toLowerCase().includes(view.find.trim().toLowerCase()));
  const found = view.dataset.samples.filter((sample) => (view.task === "all" || sample.mode === view.task) && matches(sample));
  return ordered(found.map((sample) => ({ sample, mean: mean(sample) })), (one) => one.mean, view.column?.sign ?? 1);
}

function drawSampleList(view, listed) {
  const option = (value, text) => el("option", { value, title: value || null }, text);
  fill($("#order"), option("", "Worst first, by the mean"), view.methods.map((method) => option(method, `Worst first, for ${method}`)));
  $("#order").value = view.order ?? "";
  $("#find").value = view.find;
  fill($("#sample-list"), listed.map(({ sample, mean }) => option(sample.id, `${score(mean, view.column ?? {})}\u2003${sample.id}`)));
  const judges = judgesOf(view);
  const who = judges.join().length > 60 && judges.length > 1 ? `the same ${judges.length} methods` : judges.join(", ");
  fill($("#judges"), who && `${view.column.title} of ${who}`);
}

function drawPicker({ methods, shown }) {
  const toggle = (method) => go({ show: methods.filter((one) => shown.includes(one) !== (one === method)) });
  const chip = (method, index) => el("label", {},
    el("input", {
      id: `show-${index}`, type: "checkbox", change: () => toggle(method),
      checked: when(shown.includes(method)), disabled: when(shown.length === 1 && shown[0] === method),
    }), " ", method);
  fill($("#picker"), methods.map(chip));
}

// Each line's values are spread evenly over the sample's frames.
function framePlot(sample, title, digits, lines) {
  if (!lines.length) return null;
  const series = lines.map(([label, style, y]) =>
    ({ label, style, y, x: y.map((_, index) => (index * (sample.frames - 1)) / Math.max(y.length - 1, 1)), low: [], high: [] }));
  const ticks = [0, 1, 2, 3, 4].map((part) => Math.round((part * (sample.frames - 1)) / 4)).map((frame) => [frame, frame]);
  const chart = { title: "This sample", x_title: "Frame", y_title: title, digits, phases: sample.phases, ticks, series };
  const picture = seriesPlot(chart, $("#details").clientWidth, SAMPLE_CHART_HEIGHT);
  picture.append(rule("cursor", 0, 4, 0, SAMPLE_CHART_HEIGHT - 36));
  return [picture, legend(chart)];
}

const lineOf = (run, values) => [[run.method, ...flagsOf(run).map((flag) => `(${flag})`)].join(" "), data.methods[run.method], values];

function sampleChart(sample, runs, { name, title, digits }) {
  const lines = runs.filter((run) => run.curves[name]).map((run) => lineOf(run, run.curves[name].map((value) => value / 10 ** digits)));
  return framePlot(sample, title, digits, lines);
}

function turnChart(sample, runs) {
  const tracked = runs.filter((run) => run.turns);
  const commanded = tracked.find((run) => run.turns.commanded.length)?.turns.commanded;
  const lines = tracked.map((run) => lineOf(run, run.turns.measured));
  return framePlot(sample, "Camera turn (°)", 0, commanded ? [["commanded", COMMANDED_STYLE, commanded], ...lines] : lines);
}

function markFrame(place) {
  for (const cursor of document.querySelectorAll("#details .cursor")) cursor.setAttribute("transform", `translate(${cursor.parentNode.place(place)})`);
}

function sampleTable(runs, { dataset, column }) {
  const remarks = (run) => {
    const phases = Object.entries(run.phases[column.name] ?? {}).map(([name, value]) => `${name} ${score(value, column)}`);
    const lines = [phases.length && `${column.title}: ${phases.join(", ")}.`, ...run.remarks, run.video.preview && "Shown from a small copy."];
    return lines.filter(Boolean).join(" ");
  };
  const columns = [
    { title: "Method", cell: (run) => [named(run.method), tags(flagsOf(run))] },
    ...dataset.columns
      .filter((one) => runs.some((run) => run.scores[one.name] != null))
      .map((one) => ({ title: one.title, number: true, cell: (run) => score(run.scores[one.name], one) })),
    runs.some(remarks) && { title: "Notes", cell: remarks },
  ];
  return table("This sample's scores", columns.filter(Boolean), runs, (run) => ({ "data-method": run.method }));
}

function drawDetails(view, sample, runs) {
  const scored = runs.filter((run) => run.scores);
  fill($("#details"), scored.length > 0 && [sampleChart(sample, scored, view.column), turnChart(sample, scored), sampleTable(scored, view)]);
  const captions = [...document.querySelectorAll(".tile .score")];
  captions.forEach((caption, index) => fill(caption, runs[index].scores && score(runs[index].scores[view.column.name], view.column)));
  if (stage.player) markFrame(stage.player.place);
}

// It gives the id of the sample that the page now shows, or that it says it does not have.
function drawSamples(view) {
  const { dataset, task, shared, column, order, find, shown } = view;
  const listed = listedSamples(view);
  let sample = (listed.find((one) => one.sample.id === view.sample) ?? listed[0])?.sample;
  const absent = view.sample && sample?.id !== view.sample && !dataset.samples.some(({ id }) => id === view.sample);
  fill($("#no-such-sample"), absent && `${dataset.name} has no sample “${view.sample}”. Choose one from the list.`).hidden = !absent;
  if (absent) sample = null;
  const runs = sample?.runs.filter((run) => shown.includes(run.method)) ?? [];
  onChange("list", [dataset.key, task, shared, column?.name, order, find], () => drawSampleList(view, listed));
  $("#sample-list").value = sample?.id;
  onChange("stage", [dataset.key, sample?.id, shown], () => {
    fill($("#sample-name"), sample?.id ?? "No sample");
    fill($("#prompt"), sample?.prompts.join(" | "));
    drawPicker(view);
    drawStage(sample, runs);
    drawPair(sample, runs);
  });
  drawDetails(view, sample, runs);
  fitTiles();
  return absent ? view.sample : sample?.id;
}
