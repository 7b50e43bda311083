function scoreCell(found, column) {
  if (!found) return "–";
  const beside = [found.low != null && range(found, column), found.samples && `n = ${found.samples}`, found.with_loading && "with loading", found.unranked && "not ranked"].filter(Boolean);
  return [
    score(found.value, column),
    found.sd != null && ` ± ${score(found.sd, column)}`,
    beside.map((text) => [" ", el("span", { class: "interval" }, text)]),
  ];
}

// `first` is the direction of a column's first click.
function leaderboardColumns({ dataset, board }) {
  const memory = (row) => data.methods[row.method]?.memory || null;
  const columns = [
    { id: "method", title: "Method", first: 1, by: (row) => row.method, cell: (row) => [named(row.method), tags(row.tags)] },
    { id: "memory", title: "Memory form", first: 1, by: memory, cell: (row) => memory(row) ?? "–" },
    { id: "scored", title: "Scored", number: true, first: -1, by: (row) => row.scored, cell: (row) => `${row.scored}/${row.expected}` },
    ...dataset.columns.map((column) => ({
      id: `score-${column.name}`,
      name: column.name,
      title: column.title + (column.sign < 0 ? "\u00a0↓" : ""),
      number: true,
      first: -column.sign,
      by: (row) => row.scores[column.name]?.value,
      cell: (row) => scoreCell(row.scores[column.name], column),
    })),
    { id: "left", title: "View that left", number: true, first: -1, by: (row) => row.left, cell: (row) => (row.left == null ? "–" : `${Math.round(100 * row.left)}%`) },
  ];
  return columns.filter((column) => board.rows.some((row) => column.by(row) != null));
}

function drawLeaderboard(view) {
  const columns = leaderboardColumns(view);
  const withId = (id) => columns.find((column) => column.id === id);
  const sorted = withId(view.sort) ?? withId(`score-${view.column?.name}`) ?? columns[0];
  const direction = view.reverse ? -sorted.first : sorted.first;
  let rows = ordered(view.board.rows, sorted.by, direction);
  // A mean over other samples, or of a frozen camera, must not take a place among the rest.
  if (sorted.id.startsWith("score-")) rows = ordered(rows, (row) => +(row.ranked && !row.scores[sorted.name]?.unranked), -1);

  if (view.board.still) rows.push(view.board.still);

  for (const column of columns) {
    const click = () => go({ sort: column.id, reverse: column === sorted && !view.reverse && "1" });
    column.heading = el("button", { id: `sort-${column.id}`, click }, column.title);
    column.sorted = column === sorted ? (direction > 0 ? "ascending" : "descending") : null;
  }
  const reasons = new Set(rows.flatMap((row) => Object.values(row.scores)).map((found) => found?.no_interval).filter(Boolean));
  const unchecked = rows.filter((row) => row.unchecked && row !== view.board.still).map((row) => `${row.method} (${row.unchecked})`);
  fill($("#leaderboard .body"),
    table("Leaderboard", columns, rows, (row) => ({ "data-method": row.method, class: row.ranked ? null : "unranked" })),
    small([
      columns.some((column) => column.title.endsWith("↓")) && "↓ means that lower is better.",
      rows.some((row) => Object.values(row.scores).some((found) => found?.sd != null)) && "± is the standard deviation over seeds.",
      reasons.size && `No interval: ${[...reasons][0]}.`,
      unchecked.length && `Videos whose camera was not measured: ${unchecked.join(", ")}.`,
    ].filter(Boolean).join(" ")));
  const terms = [...view.dataset.columns.map(({ title, meaning }) => [title, meaning]), ...Object.entries(view.board.terms)];
  if (withId("left")) terms.push(["View that left", "The share of the first view that left the picture. A model that looks away less has less to remember."]);
  fill($("#terms"), terms.map(([term, meaning]) => meaning && el("div", {}, el("dt", {}, `${term}:`), " ", el("dd", {}, meaning))));
}
