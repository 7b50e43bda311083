// The two frames behind a revisit gain, aligned as they were scored, beside their control.

const WARP_CELLS = 12;

let leavingPair = new AbortController();

// A homography takes a point of one picture to the other, both in shares of the width and height.
function mapped([a, b, c, d, e, f, g, h, i], x, y) {
  const w = g * x + h * y + i;
  return [(a * x + b * y + c) / w, (d * x + e * y + f) / w];
}

const inverse = ([a, b, c, d, e, f, g, h, i]) =>
  [e * i - f * h, c * h - b * i, b * f - c * e, f * g - d * i, a * i - c * g, c * d - a * f, d * h - e * g, b * g - a * h, a * e - b * d];

// The upright box of the first picture that the second shows too.
function sharedBox(alignment) {
  const [a, b, c, d] = [[0, 0], [1, 0], [1, 1], [0, 1]].map((corner) => mapped(inverse(alignment), ...corner));
  return [Math.max(0, a[0], d[0]), Math.max(0, a[1], b[1]), Math.min(1, b[0], c[0]), Math.min(1, c[1], d[1])];
}

// A canvas cannot draw in perspective, so each small cell of the box gets the affine map that fits it.
function drawWarped(canvas, picture, alignment, [left, top, right, bottom]) {
  const { width, height } = Object.assign(canvas, { width: picture.width, height: picture.height });
  const pen = canvas.getContext("2d");
  const [across, down] = [(right - left) / WARP_CELLS, (bottom - top) / WARP_CELLS];
  for (let cell = 0; cell < WARP_CELLS ** 2; cell++) {
    const [x, y] = [left + (cell % WARP_CELLS) * across, top + Math.floor(cell / WARP_CELLS) * down];
    const [origin, beside, below] = [[x, y], [x + across, y], [x, y + down]].map((point) => mapped(alignment, ...point));
    const toPicture = new DOMMatrix([beside[0] - origin[0], beside[1] - origin[1], below[0] - origin[0], below[1] - origin[1], ...origin]);
    pen.save();
    pen.beginPath();
    pen.rect(Math.floor(x * width), Math.floor(y * height), Math.ceil(across * width) + 1, Math.ceil(down * height) + 1);
    pen.clip();
    pen.setTransform(new DOMMatrix().scale(width, height).translate(x, y).scale(across, down).multiply(toPicture.inverse()));
    pen.drawImage(picture, 0, 0, 1, 1);
    pen.restore();
  }
}

function showPair(sample, run, pair) {
  leavingPair.abort();
  leavingPair = new AbortController();
  const frames = pair.frames.flat();
  const canvases = frames.map((frame) => el("canvas", { role: "img", "aria-label": `Frame ${frame}` }));
  const half = (title, index) => el("div", {},
    el("p", {}, el("b", {}, title), ` SSIM ${score(pair.scores[index], { digits: 3 })}`),
    el("div", { class: "two" }, [2 * index, 2 * index + 1].map((at) => tile(`Frame ${frames[at]}`, `Frame ${frames[at]}`, canvases[at], sample.size))));
  const body = fill($("#pair .body"), half("The same place, seen twice:", 0), half("The control, two different places:", 1));
  body.setAttribute("aria-busy", true);

  const reel = new Reel(run.video, run.frames, run.frames, sample.size);
  let drawn = 0;
  const paint = (frame) => {
    if (reel.failed) return (drawn = frames.length), fill(body, empty(whyNot(run.video)));
    const alignment = pair.alignments[Math.floor(drawn / 2)];
    drawWarped(canvases[drawn], reel.pictureAt(frame), drawn % 2 ? alignment : [1, 0, 0, 0, 1, 0, 0, 0, 1], sharedBox(alignment));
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
  const words = ([run, pair]) => `${run.method}: gain ${score(pair.gain, { digits: 3 })}, ${pair.kind} view, ${pair.away} frames away`;
  const show = () => showPair(sample, ...choices[$("#pair select").selectedIndex]);
  fill($("#pair"),
    el("div", { class: "top" },
      el("h3", {}, "Behind the revisit gain"),
      el("select", { "aria-label": "Pair", change: show }, choices.map((choice) => el("option", {}, words(choice))))),
    el("div", { class: "body" }),
    small("The gain is the first score less the control's. In each pair the later frame is aligned to the earlier, and only their overlap is scored."));
  $("#pair select").selectedIndex = choices.indexOf(ordered(choices, ([run]) => run.scores.revisit_gain, -1)[0]);
  show();
}
