const MOST_NOTES_AT_FIRST = 4;

function folded(notes) {
  const items = notes.map((note) => el("li", {}, prose(note)));
  const rest = items.splice(MOST_NOTES_AT_FIRST + (items.length === MOST_NOTES_AT_FIRST + 1));
  return [el("ul", {}, items), rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), el("ul", {}, rest))];
}

function drawVerdict({ board, column, dataset, shared }) {
  const lead = board.verdicts[column?.name] ?? board.noMemory;
  const [kind, words] = lead.clear == null ? ["", "Not established"] : lead.clear ? ["good", "Outside the noise"] : ["", "Within the noise"];
  const sureness = lead.leaders.length > 0 && [" ", el("span", { class: `tag neutral ${kind}` }, words)];
  const count = Math.max(...board.rows.map((row) => row.scored));
  const memory = dataset.columns.find((one) => one.ofMemory);
  const paragraphs = ({ details, caveat }) => [...details, caveat].map((detail) => detail && el("p", {}, prose(detail)));
  const isOtherScore = column && !column.ofMemory;
  // Where memory was not measured, that is the answer, and a lead in another score comes second.
  const answer = board.noMemory
    ? [el("p", { class: "headline" }, board.noMemory.headline), paragraphs(board.noMemory),
      isOtherScore && [el("p", { id: "other-lead" }, lead.headline, sureness), paragraphs(lead)]]
    : [el("p", { class: "headline" }, lead.headline, sureness), paragraphs(lead)];
  const unranked = board.unranked.filter((note) => !lead.details.some((detail) => note.startsWith(detail)));
  fill($("#verdict h2"), isOtherScore && !board.noMemory ? "Who leads" : "Who remembers best");
  fill($("#verdict .body"),
    answer,
    unranked.length > 0 && el("div", { id: "unranked" }, folded(unranked)),
    small(column?.meaning && `${column.title}: ${column.meaning}`),
    small(isOtherScore && !board.noMemory && `Memory itself is measured by “${memory.title}”.`),
    small(shared && `On the ${count} samples that all methods have.`),
    small(dataset.shared && !shared && "Some methods lack samples. “Shared samples only” ranks all on those that they share."));
}

// The paper's table and its files are written once, for all samples or for the shared ones.
function drawTableNotice({ dataset, shared }) {
  const counted = data.tableIsShared ? "only the shared samples. `memtax report` without `--shared`" : "all samples. `memtax report --shared`";
  const notice = `This table and its files do not follow the switch “Shared samples only”. They count ${counted} writes the other version.`;
  fill($("#table-notice"), prose(notice)).hidden = !dataset.shared || shared === data.tableIsShared;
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
  const item = ({ name, path, scored, yaw }) => el("li", {},
    svg("svg", { viewBox: "0 0 64 64", role: "img", "aria-label": `The camera's path in ${name}, from above` },
      yaw.length ? turnPicture(yaw) : recordedPicture()),
    el("p", {}, el("b", {}, `${name}: `), `${path} ${scored}`));
  fill($("#tasks"), dataset.tasks.filter(({ name }) => task === "all" || name === task).map(item));
}
