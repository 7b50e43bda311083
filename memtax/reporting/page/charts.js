const CHART_HEIGHT = 230;
const BARS_NOTE = "Benefit is what a method wins on the samples where it is better, and tax what it loses on the rest. " +
  "The dot is their difference, and lines are 95% intervals.";

function chartCard(chart, { dataset }) {
  const link = (suffix) => el("a", { href: `${chart.file}.${suffix}`, "aria-label": `${chart.title} as ${suffix.toUpperCase()}` }, suffix.toUpperCase());
  const notes = [...(chart.bars.length ? [BARS_NOTE] : []), ...chart.notes, ...chart.advice, chart.bars.length > 0 && dataset.whyReference];
  if (!chart.file) notes.push("`memtax report --all-charts` writes this chart as PDF, SVG and CSV.");
  return el("section", { "data-chart": chart.kind },
    el("div", { class: "top" }, el("h2", {}, chart.title), chart.file && el("p", { class: "files" }, ["pdf", "svg", "csv"].map(link))),
    el("div", { class: "body" }),
    small(notes.filter(Boolean).join(" ")));
}

// Each is drawn at its card's width, so that its text keeps its size on any screen.
function drawCharts(view) {
  const charts = view.board.charts[view.column?.name] ?? [];
  const cards = charts.map((chart) => chartCard(chart, view));
  fill($("#charts"), cards);
  charts.forEach((chart, index) => {
    const body = cards[index].querySelector(".body");
    const width = body.clientWidth;
    fill(body, chart.bars.length ? barsPlot(chart, width) : [seriesPlot(chart, width, CHART_HEIGHT), legend(chart)]);
  });
}
