// Browsers do not keep videos in step. So the videos play unseen, each keeps its latest frames, and the screen changes
// only to a frame that all of them have. On a busy machine they slow down together.

const PLAY_FPS = 24;
const KEPT_FRAMES = 12;
const KEPT_WIDTH = 640;
const MOST_LEAD = 4;
const SLOWEST_PACE = 0.1;
const LONGEST_WAIT_MS = 200;

const whyNot = ({ url, problem }) => problem ?? data.problems[url] ??
  `Cannot show ${url}. Either "memtax report" has not finished converting it, or it was moved, or this browser cannot play it.`;

// Simple servers, such as Python's http.server, send no byte ranges, and without them a browser cannot seek.
async function seekable({ url, problem }, signal) {
  if (problem || url in data.problems) throw new Error();
  if (location.protocol === "file:") return url;
  const copy = URL.createObjectURL(await (await fetch(url, { signal })).blob());
  signal.addEventListener("abort", () => URL.revokeObjectURL(copy));
  return copy;
}

// One video or picture. A `place` is a frame of the sample's longest video.
class Reel {
  kept = new Map();
  first = null;
  failed = false;
  skipped = false;
  // The frame of the last seek, until it plays, and whether that seek has ended.
  sought = null;
  settled = true;

  constructor(source, frames, places, [width, height]) {
    Object.assign(this, { source, frames, places });
    const scale = Math.min(1, KEPT_WIDTH / width);
    this.size = { width: Math.round(width * scale), height: Math.round(height * scale) };
    this.canvas = el("canvas", { ...this.size, role: "img" });
    this.video = source.fps ? el("video", { preload: "auto", playsinline: "" }) : null;
  }

  async open(changed, signal) {
    const fail = () => {
      this.failed = true;
      this.canvas.replaceWith(empty(whyNot(this.source)));
      changed();
    };
    const address = await seekable(this.source, signal).catch(fail);
    if (!address || signal.aborted) return;
    if (!this.video) {
      const load = ({ target }) => changed(this.keep(0, target));
      return el("img", { load, error: fail, src: address });
    }
    const { video } = this;
    if (!video.requestVideoFrameCallback) return fail();
    let timer, onScreen;
    const finishSeek = () => {
      if (this.settled || video.seeking || signal.aborted) return;
      clearTimeout(timer);
      this.keep(this.sought, video);
      this.follow();
      changed();
    };
    const presented = (_, { mediaTime }) => {
      video.requestVideoFrameCallback(presented);
      // After a seek, some browsers give the time that was sought, which is the frame's middle.
      onScreen = Math.floor(mediaTime * this.source.fps + 0.25);
      if (onScreen === this.sought) finishSeek();
      else if (this.sought == null && this.first) changed(this.keep(onScreen, video));
    };
    // A seek can end just before its frame is ready, and browsers do not always say when it is. So that wait is short.
    const arrived = () => {
      if (video.seeking || this.settled) return;
      if (this.sought !== this.wanted && this.first) this.follow();
      else if (onScreen === this.sought) finishSeek();
      else timer = setTimeout(finishSeek, LONGEST_WAIT_MS);
    };
    video.requestVideoFrameCallback(presented);
    video.addEventListener("loadeddata", () => this.seek(0), { signal, once: true });
    video.addEventListener("seeking", () => (onScreen = null), { signal });
    video.addEventListener("seeked", arrived, { signal });
    video.addEventListener("error", fail, { signal });
    signal.addEventListener("abort", () => {
      video.removeAttribute("src");
      video.load();
    });
    Object.assign(video, { muted: true, src: address });
  }

  keep(frame, picture) {
    this.skipped ||= this.video?.paused === false && frame > this.latest + 1;
    this.latest = frame;
    let canvas = this.kept.get(frame);
    this.kept.delete(frame);
    if (!canvas && this.kept.size >= KEPT_FRAMES) {
      const [[oldest, spare]] = this.kept;
      this.kept.delete(oldest);
      if (spare !== this.first) canvas = spare;
    }
    canvas ??= el("canvas", this.size);
    canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
    this.kept.set(frame, canvas);
    this.first ??= canvas;
  }

  frameAt(place) {
    return Math.floor((place * (this.frames - 1)) / Math.max(this.places - 1, 1) + 0.5);
  }

  pictureAt(place) {
    return this.kept.get(this.frameAt(place));
  }

  // The place that its clock has reached.
  get progress() {
    return this.video.ended ? this.places : (this.video.currentTime * this.source.fps * this.places) / this.frames;
  }

  seek(place) {
    this.video.pause();
    Object.assign(this, { latest: NaN, wanted: this.frameAt(place) });
    if (this.settled) this.follow();
  }

  // One seek at a time, so that each frame is kept under its own number.
  follow() {
    this.settled = this.sought === this.wanted;
    if (this.settled) return;
    this.sought = this.wanted;
    this.video.currentTime = (this.sought + 0.5) / this.source.fps;
  }

  // Whatever their own rates, all videos take the same time.
  run(running, pace) {
    const seconds = Math.max(this.places / PLAY_FPS, 2);
    const rate = Math.min(Math.max((pace * this.frames) / this.source.fps / seconds, 0.0625), 16);
    if (this.video.playbackRate !== rate) this.video.playbackRate = rate;
    this.sought = null;
    if (!running) this.video.pause();
    // A pause that comes before playback has begun rejects this promise.
    else if (this.video.paused && !this.video.ended) this.video.play().catch(() => {});
  }
}

// It holds what the reader asked for, and the videos follow when they can, so no input is lost while they load.
class Player {
  playing = false;
  pace = 0.6;
  wanted = null;
  sought = false;

  constructor(reels, place, { paint, told }, signal) {
    Object.assign(this, { all: reels, place, paint, told, signal });
    for (const reel of reels) reel.open(() => this.step(), signal);
    this.seek(place);
  }

  get reels() {
    return this.all.filter((reel) => !reel.failed);
  }

  get videos() {
    return this.reels.filter((reel) => reel.video);
  }

  seek(place) {
    Object.assign(this, { place, wanted: place, sought: false });
    this.step();
  }

  play(playing) {
    this.playing = playing;
    this.seek(playing && this.place >= this.all[0].places - 1 ? 0 : this.place);
  }

  show(place) {
    if (!this.reels.every((reel) => reel.pictureAt(place))) return false;
    this.place = place;
    this.paint(place);
    return true;
  }

  step() {
    if (this.signal.aborted) return;
    cancelAnimationFrame(this.next);
    if (this.wanted != null) this.arrive();
    if (this.wanted == null && this.playing) this.advance();
    this.told(this);
    if (this.playing || this.wanted != null) this.next = requestAnimationFrame(() => this.step());
  }

  arrive() {
    // Frame 0 is awaited, since a closure score may be held against it.
    if (!this.reels.every((reel) => reel.first)) return;
    if (!this.sought) for (const reel of this.videos) reel.seek(this.wanted);
    this.sought = true;
    if (this.videos.every((reel) => reel.settled) && this.show(this.wanted)) this.wanted = null;
  }

  advance() {
    const { videos } = this;
    const last = this.all[0].places - 1;
    const slowest = Math.min(...videos.map((reel) => reel.progress));
    for (let place = Math.min(Math.ceil(slowest), last); place > this.place && !this.show(place); place--);
    if (!videos.length) this.playing = false;
    else if (slowest > last + 0.9) return this.seek(0);

    const strained = videos.some((reel) => reel.skipped);
    this.pace = strained ? Math.max(this.pace * 0.7, SLOWEST_PACE) : Math.min(this.pace * 1.02, 1);
    for (const reel of videos) {
      reel.skipped = false;
      reel.run(reel.progress - slowest < MOST_LEAD, Math.round(this.pace * 10) / 10);
    }
  }
}
