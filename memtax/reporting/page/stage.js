// One sample's videos, on one screen. Only this sample is in the page, however many results there are.

const [NARROWEST_TILE, WIDEST_TILE] = [120, 640];
const LEAST_FILL = 0.75;

let stage = { leaving: new AbortController() };

const flagsOf = (run) => [
  ...(run.flags ?? []),
  run.video?.changed && "changed since it was scored",
].filter(Boolean);

function tile(name, caption, content, [width, height]) {
  if (content.matches("canvas")) content.setAttribute("aria-label", name);
  return el("figure", { class: "tile", "data-method": name, style: `--shape:${width}/${height}` }, el("figcaption", {}, caption), content);
}

// The largest tiles that fill their rows, and with which the whole stage fits under the header.
function fitTiles() {
  const [tiles, header] = [$("#tiles"), $("header")];
  if (!tiles) return;
  const room = innerHeight - (getComputedStyle(header).position === "sticky" ? header.offsetHeight : 0) - 16;
  const gap = parseFloat(getComputedStyle(tiles).columnGap);
  for (let width = Math.min(WIDEST_TILE, tiles.clientWidth); width >= NARROWEST_TILE; width -= 8) {
    const across = Math.floor((tiles.clientWidth + gap) / (width + gap));
    if (across < tiles.children.length && across * width < LEAST_FILL * tiles.clientWidth) continue;
    tiles.style.setProperty("--tile", `${width}px`);
    if ($("#stage").offsetHeight <= room) break;
  }
}

function transport(sample, player) {
  const jump = (name, place) => el("button", { id: `jump-${name}`, click: () => scrub(place) }, name);
  const scrub = (place) => {
    player().playing = false;
    player().seek(place);
  };
  return el("div", { class: "transport" },
    el("button", { id: "play", class: "main", click: () => player().play(!player().playing) }),
    el("input", { id: "frame", type: "range", min: 0, max: sample.frames - 1, "aria-label": "Frame", input: ({ target }) => scrub(+target.value) }),
    el("span", { id: "position", class: "muted" }),
    el("span", { class: "jumps" }, jump("First", 0), jump(...sample.turnaround), jump(sample.closure ? "Scored" : "Last", sample.scoredFrame)),
    el("label", {}, el("input", { id: "difference", type: "checkbox", change: () => player().show(player().place) }), " Difference"));
}

function tell({ playing, place, wanted }) {
  const say = (id, text) => $(id).textContent === text || fill($(id), text);
  say("#play", playing ? "Pause" : "Play");
  say("#position", `frame ${place}`);
  $("#frame").value = place;
  $("#tiles").setAttribute("aria-busy", wanted != null);
}

// The reader's place, and whether the videos play, outlast a change of the methods shown.
function drawStage(sample, runs) {
  const before = stage.sample === sample ? stage.player : null;
  const differing = $("#difference")?.checked;
  stage.leaving.abort();
  stage = { sample, leaving: new AbortController() };
  if (!sample) return fill($("#videos"), empty("No sample matches."));
  if (!runs.some((run) => run.video)) return fill($("#videos"), empty(`No result: ${runs[0].missing}`));

  const reel = (source, frames) => new Reel(source, frames, sample.frames, sample.size);
  const target = sample.target && reel(sample.target, sample.target.fps ? sample.frames : 1);
  const reels = new Map(runs.filter((run) => run.video).map((run) => [run, reel(run.video, run.frames)]));
  const paint = (place) => {
    const against = target?.pictureAt(place);
    if (against) target.canvas.getContext("2d").drawImage(against, 0, 0);
    for (const [run, one] of [...reels].filter(([, one]) => !one.failed)) {
      const pen = one.canvas.getContext("2d");
      const other = run.ownTarget ? one.first : against;
      pen.globalCompositeOperation = "source-over";
      pen.drawImage(one.pictureAt(place), 0, 0);
      pen.globalCompositeOperation = "difference";
      if (other && $("#difference").checked) pen.drawImage(other, 0, 0);
    }
    markFrame(place);
  };
  const targetName = sample.closure ? "Input image" : "Ground truth";
  const caption = (run) => [named(run.method), " ", el("span", { class: "score" }), tags(flagsOf(run))];
  fill($("#videos"),
    el("div", { id: "tiles" },
      target && tile(targetName, targetName, target.canvas, sample.size),
      runs.map((run) => tile(run.method, caption(run), reels.get(run)?.canvas ?? empty(`No result: ${run.missing}`), sample.size))),
    transport(sample, () => stage.player));
  $("#difference").checked = differing;
  $("#difference").disabled = !target && !runs.some((run) => run.ownTarget);
  const all = [...reels.values(), target].filter(Boolean);
  stage.player = new Player(all, before?.place ?? sample.scoredFrame, { paint, told: tell }, stage.leaving.signal);
  if (before?.playing) stage.player.play(true);
}
