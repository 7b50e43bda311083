const STILL_WIDTH = 480;
const PRESENTATION_WAIT_MS = 1500;
const PLAY_FPS = 24;

const whyNot = (url) => data.problems[url] ?? `Cannot show ${url}. Either "memtax report" has not finished converting it, ` +
  "or it was moved or deleted, or this browser does not play H.264.";
const frameTime = (run, frame) => ((frame + 0.5) / run.frames) * run.video.seconds;

function until(target, event, signal) {
  return new Promise((resolve, reject) => {
    target.addEventListener(event, resolve, { once: true });
    target.addEventListener("error", reject, { once: true });
    signal.addEventListener("abort", reject, { once: true });
    if (signal.aborted) reject();
  });
}

// Simple servers, such as Python's http.server, send no byte ranges, and without them a browser cannot seek.
async function seekable(url, signal) {
  if (url in data.problems) throw new Error(whyNot(url));
  if (location.protocol === "file:") return url;
  const copy = URL.createObjectURL(await (await fetch(url, { signal })).blob());
  signal.addEventListener("abort", () => URL.revokeObjectURL(copy));
  return copy;
}

function release(video) {
  video.removeAttribute("src");
  video.load();
}

async function open(video, address, signal) {
  signal.addEventListener("abort", () => release(video));
  video.muted = true;
  video.src = address;
  await until(video, "loadeddata", signal);
}

// `seeked` can come before the picture is ready to draw, so wait for the picture too, where the browser reports it.
async function seek(video, run, frame, signal) {
  const time = frameTime(run, frame);
  const presented = new Promise((resolve) => {
    const check = (_, { mediaTime }) =>
      Math.abs(mediaTime - time) < run.video.seconds / run.frames ? resolve() : video.requestVideoFrameCallback(check);
    video.requestVideoFrameCallback?.(check);
  });
  video.currentTime = time;
  await until(video, "seeked", signal);
  await Promise.race([presented, new Promise((resolve) => setTimeout(resolve, PRESENTATION_WAIT_MS))]);
}

function paint(canvas, picture, blend = "source-over") {
  const context = canvas.getContext("2d");
  context.globalCompositeOperation = blend;
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
}

async function loadImage(url) {
  if (url in data.problems) return null;
  const image = el("img", { src: url });
  return image.decode().then(() => image, () => null);
}

async function drawStills(run, address, [first, turnaround, last, difference], signal) {
  const reader = el("video", { preload: "auto" });
  await open(reader, address, signal);
  for (const [canvas, frame] of [[first, 0], [turnaround, run.turnaround[1]], [last, run.frames - 1]]) {
    await seek(reader, run, frame, signal);
    paint(canvas, reader);
  }
  release(reader);
  const target = run.target ? await loadImage(run.target) : first;
  if (!target) return difference.parentNode.replaceWith(el("p", { class: "small" }, `No difference frame. ${whyNot(run.target)}`));
  paint(difference, last);
  paint(difference, target, "difference");
}

// A run's video above its four stills. `aria-busy` is false once they are drawn, or replaced by the reason why not.
function player(run, signal) {
  const [width, height] = run.size;
  const video = el("video", {
    loop: "", playsinline: "", preload: "auto", style: `aspect-ratio:${width}/${height}`,
    // A paused video's controls would darken a third of the picture.
    mouseenter: () => (video.controls = true),
    mouseleave: () => (video.controls = false),
  });
  const captions = ["first", `${run.turnaround[0]} (${run.turnaround[1]})`, "last", "difference"];
  const canvases = captions.map(() => el("canvas", { width: STILL_WIDTH, height: Math.round((STILL_WIDTH * height) / width) }));
  const stills = canvases.map((canvas, index) => el("figure", {}, canvas, el("figcaption", {}, captions[index])));
  const node = el("div", { "aria-busy": true }, video, el("div", { class: "stills" }, stills));
  seekable(run.video.url, signal)
    .then((address) => Promise.all([open(video, address, signal), drawStills(run, address, canvases, signal)]))
    .catch(() => fill(node, empty(whyNot(run.video.url))))
    .finally(() => node.setAttribute("aria-busy", false));
  return { run, video, node };
}

// One button and one slider for all of a sample's videos. Whatever their frame rates, they end together.
function transport(players) {
  const frames = Math.max(...players.map(({ run }) => run.frames));
  const seconds = Math.max(frames / PLAY_FPS, 2);
  const ready = () => players.filter(({ video }) => video.readyState > 0);
  const position = el("span", { class: "muted" }, "frame 0");
  let playing = false;

  const update = (play) => {
    playing = play;
    button.textContent = play ? "Pause" : "Play all";
    position.textContent = `frame ${slider.value}`;
    for (const { run, video } of ready()) {
      video.pause();
      video.currentTime = frameTime(run, Math.round((slider.value * (run.frames - 1)) / Math.max(frames - 1, 1)));
      video.playbackRate = Math.min(Math.max(run.video.seconds / seconds, 0.0625), 16);
      // A pause that comes before playback has begun rejects this promise.
      if (play) video.play().catch(() => {});
    }
  };
  const button = el("button", { click: () => update(!playing) }, "Play all");
  const slider = el("input", { type: "range", min: 0, max: frames - 1, value: 0, "aria-label": "Frame", input: () => update(false) });
  for (const { run, video } of players) {
    video.addEventListener("timeupdate", () => {
      if (!playing || video !== ready()[0]?.video) return;
      slider.value = Math.floor((video.currentTime / run.video.seconds) * frames);
      position.textContent = `frame ${slider.value}`;
    });
  }
  return el("div", { class: "transport" }, button, slider, position);
}
