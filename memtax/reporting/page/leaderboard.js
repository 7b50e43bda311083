function flagCell(row) {
  const flags = Object.entries(row.flags).map(([flag, n]) => el("span", { class: `flag ${flag}` }, `${n} ${flagName(flag)}`));
  const unchecked = row.scored - row.checked;
  const rest = !row.checked ? "not checked" : unchecked ? `${unchecked} not checked` : flags.length ? "" : "none";
  return [flags, el("span", { class: "muted" }, rest)];
}

function scoreCell(found, metric) {
  if (!found) return "–";
  return [score(found.value, metric), !found.no_interval && el("span", { class: "interval" }, range(found, metric))];
}

const COLUMNS = [
  { id: "method", title: "Method", first: 1, key: (r) => r.method, cell: (r) => named(r.method, r.ranked ? "" : " †") },
  { id: "memory", title: "Memory form", first: 1, key: (r) => r.memory, cell: (r) => r.memory ?? "–" },
  { id: "scored", title: "Scored", number: true, first: -1, key: (r) => r.scored, cell: (r) => `${r.scored}/${r.expected}` },
  ...Object.entries(data.metrics).map(([metric, title]) => ({
    id: metric, title, number: true, first: -1,
    key: (r) => r.scores[metric]?.value,
    cell: (r) => scoreCell(r.scores[metric], metric),
  })),
  {
    id: "seconds", title: "Time a sample", number: true, first: 1,
    key: (r) => r.seconds,
    cell: (r) => (r.seconds == null ? "–" : duration(r.seconds) + (r.timed < r.scored ? ` (${r.timed} timed)` : "")),
  },
  {
    id: "flags", title: "Camera flags", first: -1,
    key: (r) => (r.checked ? Object.values(r.flags).reduce((a, b) => a + b, 0) : null),
    cell: flagCell,
  },
];

function drawLeaderboard(board, sortId, direction) {
  const sorted = COLUMNS.find((column) => column.id === sortId);
  let rows = ordered(board.rows, sorted.key, direction);
  // A mean over other samples, or by another rule, must not take a place among the rest.
  if (sortId in data.metrics) rows = ordered(rows, (row) => +row.ranked, -1);

  const heading = (column) => {
    const click = () => {
      drawLeaderboard(board, column.id, column === sorted ? -direction : column.first);
      $("#leaderboard [aria-sort] button").focus();
    };
    const order = column === sorted ? (direction > 0 ? "ascending" : "descending") : null;
    return el("th", { class: column.number && "number", "aria-sort": order }, el("button", { click }, column.title));
  };
  const line = (row) =>
    el("tr", { class: row.ranked ? null : "unranked" },
      COLUMNS.map((column, index) => el(index ? "td" : "th", { class: column.number && "number" }, column.cell(row))));
  const lacking = rows.flatMap((row) => Object.values(row.scores)).filter((found) => found?.no_interval);
  fill($("#leaderboard .body"),
    el("div", { class: "scroll" }, el("table", {}, el("thead", {}, el("tr", {}, COLUMNS.map(heading))), el("tbody", {}, rows.map(line)))),
    noteList([...board.notes, ...lacking.map((found) => `No interval: ${found.no_interval}.`)]));
}
