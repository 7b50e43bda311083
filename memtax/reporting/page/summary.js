const MOST_NOTES_AT_FIRST = 4;

function folded(notes) {
  const items = notes.map((note) => el("li", {}, prose(note)));
  const rest = items.splice(MOST_NOTES_AT_FIRST + (items.length === MOST_NOTES_AT_FIRST + 1));
  return [el("ul", {}, items), rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), el("ul", {}, rest))];
}

function drawVerdict({ board, column, dataset, shared }) {
  const { headline, details, clear } = board.verdicts[column?.name] ?? { headline: "Nothing is scored yet.", details: [] };
  const [kind, words] = clear == null ? ["", "Not established"] : clear ? ["good", "Outside the noise"] : ["", "Within the noise"];
  const count = Math.max(...board.rows.map((row) => row.scored));
  const memory = dataset.columns.find((one) => one.ofMemory);
  fill($("#verdict h2"), column?.ofMemory ? "Who remembers best" : "Who leads");
  fill($("#verdict .body"),
    el("p", { class: "headline" }, headline, " ", el("span", { class: `tag neutral ${kind}` }, words)),
    details.map((detail) => el("p", {}, prose(detail))),
    board.unranked.length > 0 && el("div", { id: "unranked" }, folded(board.unranked)),
    small(column?.meaning && `${column.title}: ${column.meaning}`),
    small(column && !column.ofMemory && (memory
      ? `Memory itself is measured by “${memory.title}”.`
      : "No score here measures memory alone: the revisit gain does, and these samples have none.")),
    small(shared && `On the ${count} samples that all methods have.`),
    small(dataset.shared && !shared && "Some methods lack samples. “Shared samples only” ranks all on those that they share."));
}

function drawDistrust({ board, dataset, column }) {
  const said = board.verdicts[column?.name]?.details ?? [];
  const notes = [...new Set([...dataset.changed, ...board.notes, ...dataset.notes])].filter((note) => !said.includes(note));
  fill($("#distrust .body"), notes.length ? folded(notes) : el("p", { class: "muted" }, "memtax's checks found nothing."));
}

// Seen from above, with the first view at the top. The line moves outwards as time passes.
function turnPicture(yaw) {
  const point = (degrees, radius) => {
    const angle = (degrees * Math.PI) / 180;
    return [32 + radius * Math.sin(angle), 32 - radius * Math.cos(angle)];
  };
  const points = yaw.map((degrees, index) => point(degrees, 14 + (14 * index) / (yaw.length - 1)));
  return [
    svg("polygon", { class: "view", points: [[32, 32], point(-26, 34), point(26, 34)] }),
    svg("polyline", { class: "route", points }),
    svg("circle", { class: "end", cx: points.at(-1)[0], cy: points.at(-1)[1], r: 2.5 }),
    svg("circle", { class: "camera", cx: 32, cy: 32, r: 3 }),
  ];
}

const recordedPicture = () => [
  svg("polygon", { class: "view", points: "16,56 2,27 30,27" }),
  svg("path", { class: "route", d: "M16,56 C16,22 34,52 42,34 S44,14 54,10" }),
  svg("circle", { class: "end", cx: 54, cy: 10, r: 2.5 }),
  svg("circle", { class: "camera", cx: 16, cy: 56, r: 3 }),
];

function drawTasks({ dataset, task }) {
  const item = ({ name, line, yaw }) => el("li", {},
    svg("svg", { viewBox: "0 0 64 64", role: "img", "aria-label": `The camera's path in ${name}, from above` },
      yaw.length ? turnPicture(yaw) : recordedPicture()),
    el("p", {}, el("b", {}, `${name}: `), line));
  fill($("#tasks"), dataset.tasks.filter(({ name }) => task === "all" || name === task).map(item));
}
