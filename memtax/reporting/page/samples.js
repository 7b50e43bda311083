let leaving = new AbortController();

const scoredRuns = (sample) => sample.runs.filter((run) => run.scores);

function cameraLine({ camera }) {
  if (!camera) return null;
  const degrees = (turn) => (turn == null ? "an unknown angle" : `${turn.toFixed(1)}°`);
  const asked = camera.commanded == null ? "" : `, asked for ${degrees(camera.commanded)}`;
  return camera.reason ?? `The camera turns ${degrees(camera.turn)}${asked}.`;
}

function card(run, view, metric) {
  const flag = run.camera?.flag;
  const title = el("div", { class: "title" }, named(run.method), flag && el("span", { class: `flag ${flag}` }, flagName(flag)));
  if (!view) return el("div", { class: "card", "data-method": run.method }, title, empty(`No result: ${run.missing}`));
  const scores = Object.entries(data.metrics).map(([id, name]) => `${name} ${score(run.scores[id], id)}`);
  const phases = Object.entries(run.phases).map(([name, phase]) => `${name} ${score(phase[metric], metric)}`);
  const lines = [
    cameraLine(run),
    phases.length && `${data.metrics[metric]}: ${phases.join(" · ")}`,
    run.video.preview && "Shown from a small copy. The scores come from the original.",
    ...run.notes,
  ];
  const small = (text) => text && el("p", { class: "small" }, text);
  return el("div", { class: "card", "data-method": run.method }, title, small(scores.join(" · ")), view.node, lines.map(small));
}

function sampleChart(sample, metric) {
  const runs = scoredRuns(sample).filter((run) => run.thousandths[metric]);
  if (!runs.length) return null;
  const longest = ordered(runs, (run) => run.frames, -1)[0];
  const phases = Object.fromEntries(Object.entries(longest.phases).map(([name, phase]) => [name, phase.first]));
  const lines = runs.map((run) => ({ method: run.method, values: run.thousandths[metric].map((value) => value / 1000) }));
  const width = Math.max($("#sample").clientWidth, CHART_WIDTH);
  return [
    el("p", { class: "lead" }, `${data.metrics[metric]} at each frame of this sample`),
    frameChart({ lines, frames: longest.frames, chunk: sample.chunk, phases, metric, width, height: 180 }),
  ];
}

// Only the chosen sample is in the page, so opening it costs the same with ten results as with thousands.
function drawSample(sample, metric) {
  leaving.abort();
  leaving = new AbortController();
  if (!sample) return fill($("#sample"), empty("No sample matches."));
  const runs = scoredRuns(sample);
  const views = new Map(runs.map((run) => [run, player(run, leaving.signal)]));
  const prompts = new Set(runs.map((run) => run.prompt).filter(Boolean));
  const aimed = runs.find((run) => run.target && !(run.target in data.problems));
  const picture = aimed && el("figure", {},
    el("img", { src: aimed.target, alt: "", style: `aspect-ratio:${aimed.size.join("/")}`, error: () => picture.remove() }),
    el("figcaption", {}, aimed.closure ? "input image" : "last ground truth"));
  fill($("#sample"),
    el("div", { class: "heading" },
      el("div", {},
        el("h3", {}, sample.id),
        [...prompts].map((prompt) => el("p", { class: "prompt" }, prompt)),
        runs.length > 0 && transport([...views.values()])),
      picture),
    el("div", { class: "cards" }, sample.runs.map((run) => card(run, views.get(run), metric))),
    sampleChart(sample, metric));
}

function drawSamples(dataset, group, metric) {
  const [order, find, list] = [$("#order"), $("#find"), $("#sample-list")];
  const methods = dataset.groups.all.rows.map((row) => row.method);
  const kept = methods.includes(order.value) ? order.value : "";
  fill(order, el("option", { value: "" }, "Worst first, by the mean"), methods.map((m) => el("option", { value: m }, `Worst first, for ${m}`)));
  order.value = kept;

  const runsOf = (sample) => scoredRuns(sample).filter((run) => !order.value || run.method === order.value);
  const flagsOf = (sample) => runsOf(sample).map((run) => run.camera?.flag).filter(Boolean);
  const standing = (sample) => {
    const values = runsOf(sample).map((run) => run.scores[metric]).filter((value) => value != null);
    return values.length ? values.reduce((a, b) => a + b) / values.length : null;
  };
  const matches = (sample) =>
    [sample.id, ...runsOf(sample).map((run) => run.prompt ?? ""), ...flagsOf(sample).map(flagName)]
      .some((text) => text.toLowerCase().includes(find.value.trim().toLowerCase()));
  const show = () => drawSample(dataset.samples.find((sample) => sample.id === list.value), metric);
  const refill = (keep) => {
    const found = ordered(dataset.samples.filter((s) => (group === "all" || s.mode === group) && matches(s)), standing, 1);
    fill(list, found.map((s) => el("option", { value: s.id, title: s.id }, `${score(standing(s), metric)}\u2003${s.id}`)));
    list.selectedIndex = Math.max(found.findIndex((sample) => sample.id === keep), 0);
    show();
  };
  list.onchange = show;
  order.onchange = find.oninput = () => refill(null);
  // The worst sample follows the metric, but one that the reader picked stays.
  refill(list.selectedIndex > 0 ? list.value : null);
}
