// The two frames behind a revisit gain, and a map of which parts of the view came back.

const IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0, 1];
const CELL_KINDS = [
  { name: "came back", colour: "#0072b2", marks: "789" },
  { name: "partly", colour: "#f0e442", marks: "3456" },
  { name: "did not come back", colour: "#d55e00", marks: "012" },
  { name: "outside the later frame", colour: "#555555", marks: "-" },
];

let leavingPair = new AbortController();

// A homography takes a point of one picture to the other, both in shares of the width and height.
function mapped([a, b, c, d, e, f, g, h, i], x, y) {
  const w = g * x + h * y + i;
  return [(a * x + b * y + c) / w, (d * x + e * y + f) / w];
}

// The cells' centres are evenly spread, one step from each edge. `alignment` takes them into the canvas's picture.
function drawCells(canvas, cells, alignment) {
  const pen = canvas.getContext("2d");
  pen.globalAlpha = 0.6;
  cells.forEach((row, down) => [...row].forEach((mark, across) => {
    const kind = CELL_KINDS.find(({ marks }) => marks.includes(mark));
    if (!kind) return;
    pen.beginPath();
    for (const [right, below] of [[0.56, 0.56], [1.44, 0.56], [1.44, 1.44], [0.56, 1.44]]) {
      const [x, y] = mapped(alignment, (across + right) / (row.length + 1), (down + below) / (cells.length + 1));
      pen.lineTo(x * canvas.width, y * canvas.height);
    }
    pen.fillStyle = kind.colour;
    pen.fill();
  }));
}

function drawPicture(canvas, picture) {
  Object.assign(canvas, { width: picture.width, height: picture.height }).getContext("2d").drawImage(picture, 0, 0);
}

function showPair(sample, run, pair) {
  leavingPair.abort();
  leavingPair = new AbortController();
  const [first, again] = pair.frames;
  // A view of the context is not in the video, so its map is drawn on the later frame.
  const frames = first < 0 ? [again] : [first, again];
  const titles = [...frames.map((frame, index) => `${index < frames.length - 1 ? "First seen" : "Back"}: frame ${frame}`), "What came back"];
  const canvases = titles.map(() => el("canvas", { role: "img" }));
  const swatch = ({ name, colour }) => [el("span", { class: "swatch", style: `background:${colour}` }), ` ${name} `];
  const body = fill($("#pair .body"),
    el("p", {},
      `${Math.round(100 * pair.left)}% of the view left the picture. `,
      first < 0 && `It was seen in the context, ${-first} frames before the video starts. `,
      pair.reason && `Gain was lost, because ${pair.reason}.`),
    el("div", { class: "frames" }, titles.map((title, index) => tile(title, title, canvases[index], sample.size))),
    el("p", { class: "small" }, CELL_KINDS.map(swatch)));
  body.setAttribute("aria-busy", true);

  const reel = new Reel(run.video, run.frames, run.frames, sample.size);
  let drawn = 0;
  const paint = (frame) => {
    if (reel.failed) return (drawn = frames.length), fill(body, empty(whyNot(run.video)));
    drawPicture(canvases[drawn], reel.pictureAt(frame));
    if (drawn === 0) {
      drawPicture(canvases.at(-1), reel.pictureAt(frame));
      drawCells(canvases.at(-1), pair.cells, first < 0 ? pair.alignment : IDENTITY);
    }
    drawn++;
  };
  const told = (player) => {
    if (drawn === frames.length) body.setAttribute("aria-busy", false);
    else if (player.wanted == null) player.seek(frames[drawn]);
  };
  new Player([reel], frames[0], { paint, told }, leavingPair.signal);
}

function drawPair(sample, runs) {
  leavingPair.abort();
  const choices = runs.flatMap((run) => (run.pairs ?? []).map((pair) => [run, pair]));
  if (!choices.length) return fill($("#pair"));
  const words = ([run, pair]) =>
    `${run.method}: gain ${score(pair.gain, { digits: 3 })}, ${pair.kind} view${pair.away ? `, ${pair.away} frames away` : ""}`;
  const show = () => showPair(sample, ...choices[$("#pair select").selectedIndex]);
  fill($("#pair"),
    el("div", { class: "top" },
      el("h3", {}, "Behind the revisit gain"),
      el("select", { "aria-label": "Pair", change: show }, choices.map((choice) => el("option", {}, words(choice))))),
    el("div", { class: "body" }),
    small("Parts without a colour are not tested: they stayed in the picture, are blank, or were also found while the camera looked away."));
  $("#pair select").selectedIndex = choices.indexOf(ordered(choices, ([run]) => run.scores.revisit_gain, -1)[0]);
  show();
}
