"""Finding the settings that give a few of a release's videos their released scores."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, islice, zip_longest
from statistics import fmean

from memtax.core.errors import MemtaxError
from memtax.core.progress import progress
from memtax.media.read import count_frames, frame_size
from memtax.metrics.checks.lengths import check_length
from memtax.metrics.profiles import SSIM_VARIANTS, Size
from memtax.metrics.settings import Scoring
from memtax.release.candidates import Reference, Settings, candidates
from memtax.release.contents import CLOSURE, SCOPES, Video
from memtax.release.probe import LOOKS, Probe

_PROBES = {"closure": 6, "replay": 3}
_NEAREST_SIZES = 4
_LARGEST_TRUTH = 1280
# About what the choice of settings does to each score, so that neither outweighs the other.
_SCALE = {"psnr": 0.1, "ssim": 0.01}


@dataclass
class Found:
    """The outcome for the scopes that share their settings."""

    probes: list[Probe]
    settings: list[Settings]
    """Best first. Of a match, all that the probes cannot tell apart. Otherwise the nearest alone."""
    match: bool

    @property
    def scopes(self) -> list[str]:
        return list(dict.fromkeys(probe.video.scope for probe in self.probes))


def search(videos: Sequence[Video], scoring: Scoring, sizes: Sequence[Size] = ()) -> list[Found]:
    """A scope is in no outcome if none of its videos can be scored, or if it may need input images that are lacking."""
    matched, unmatched = list[Found](), list[list[Probe]]()
    with progress("Pairs of frames scored in search of the settings") as update:
        pairs = count(1)
        make = partial(Probe, device=scoring.device, tick=lambda: update(next(pairs), None))
        for scope in SCOPES:
            if not (probes := _probes([video for video in videos if video.scope == scope], make)):
                continue
            for earlier in matched:
                if alive := _reproducing(probes, earlier.settings):
                    earlier.probes, earlier.settings = earlier.probes + probes, alive
                    break
            else:
                if alive := _reproducing(probes, _candidates(probes, sizes)):
                    matched.append(Found(probes, alive, match=True))
                else:
                    unmatched.append(probes)
        for found in matched:
            found.settings = _best_first(found, lpips="lpips" in scoring.names)
        # Where closure was scored against an image that is not here, its distance from frame 0 says nothing.
        sure = [probes for probes in unmatched if probes[0].video.truth]
        near = [probe for probes in (sure if sure or matched else unmatched) for probe in probes]
        return matched + ([Found(near, [_nearest(near, sizes)], match=False)] if near else [])


def fault_of(video: Video) -> str | None:
    """Why a video cannot be scored under any settings."""
    try:
        check_length(video.path, count_frames(video.path), video.expected_frames)
        if video.truth:
            Probe(video, "cpu")
    except MemtaxError as error:
        return str(error)
    return None


def _probes(videos: Sequence[Video], make: Callable[[Video], Probe]) -> list[Probe]:
    """The methods take turns, and those with another size of video come first: only they tell a fixed size apart."""
    by_method = defaultdict(list)
    usable = [video for video in videos if video.truth] or videos
    for video in random.Random(0).sample(usable, len(usable)):
        by_method[video.method].append(video)
    seen, repeats = Counter[Size | None](), {}
    for method, (first, *_) in sorted(by_method.items()):
        size = None
        with suppress(MemtaxError):
            size = frame_size(first.path)
        repeats[method] = seen[size]
        seen[size] += 1
    turns = chain(*zip_longest(*(by_method[method] for method in sorted(repeats, key=repeats.__getitem__))))
    probes = filter(None, (_probe(video, make) for video in turns if video))
    return list(islice(probes, _PROBES["closure" if videos and videos[0].task.closure else "replay"]))


def _probe(video: Video, make: Callable[[Video], Probe]) -> Probe | None:
    # Checking every video names the fault.
    with suppress(MemtaxError):
        return make(video)
    return None


def _candidates(probes: Sequence[Probe], sizes: Sequence[Size]) -> list[Settings]:
    first = probes[0].video
    references: list[Reference | None] = [None]
    if first.scope == CLOSURE:
        references = ["frame0", "input"] if first.truth else ["frame0"]
    # Enlarging to MemoBench's 1920×1080 would cost as much as all the other sizes together.
    own = [size for probe in probes for size in probe.sizes if size == probe.sizes[0] or max(size) <= _LARGEST_TRUTH]
    return candidates([*sizes, *own], references)


def _reproducing(probes: list[Probe], every: list[Settings]) -> list[Settings]:
    """Those that miss the fewest scores. A release may hold wrong ones, so they may miss up to a third."""
    figures = [(metric, probe) for metric in _SCALE for probe in probes if metric in probe.video.scores]
    return next(filter(None, (_missing(most, figures, every) for most in range(len(figures) // 3 + 1))), [])


def _missing(most: int, figures: list[tuple[str, Probe]], every: list[Settings]) -> list[Settings]:
    """Those that miss at most so many scores, and at most half of any metric's.

    PSNR goes first: it is cheap, and tells the size, the filter and the reference apart.
    """
    counts = Counter(metric for metric, _ in figures)
    misses = {one: list[tuple[str, Probe]]() for one in every}
    steps = [(look, figure) for name in counts for look in range(LOOKS) for figure in figures if figure[0] == name]
    for look, (metric, probe) in steps:
        asked = [one for one, missed in misses.items() if (metric, probe) not in missed]
        for one in set(asked).difference(probe.agreeing(metric, asked, look)):
            misses[one].append((metric, probe))
            if len(misses[one]) > most or sum(name == metric for name, _ in misses[one]) > counts[metric] / 2:
                del misses[one]
    return list(misses)


def _best_first(found: Found, *, lpips: bool) -> list[Settings]:
    alive = found.settings
    for probe in found.probes:
        if lpips and len(alive) > 1 and "lpips" in probe.video.scores:
            alive = probe.agreeing("lpips", alive) or alive
    excess = dict.fromkeys(alive, 0.0)
    for probe in found.probes:
        for metric in _SCALE.keys() & probe.video.scores.keys():
            for one, score in probe.scores(metric, alive).items():
                excess[one] += min(probe.video.excess(metric, score), 1)
    return sorted(alive, key=lambda one: round(excess[one], 2))


def _nearest(probes: list[Probe], sizes: Sequence[Size]) -> Settings:
    """PSNR picks each size's filter and reference, and the best few sizes. SSIM then has its say among those."""
    leads = [probe for scope in SCOPES for probe in [one for one in probes if one.video.scope == scope][:2]]
    views = [one for one in _candidates(leads, sizes) if one.ssim == SSIM_VARIANTS[0]]
    by_size: dict[object, Settings] = {}
    for view in _by_distance(leads, views, ["psnr"]):
        by_size.setdefault(tuple(view.profile().size_for(*probe.sizes[0]) for probe in leads), view)
    best = islice(by_size.values(), _NEAREST_SIZES if any("psnr" in one.video.scores for one in leads) else None)
    return _by_distance(probes, [replace(view, ssim=name) for view in best for name in SSIM_VARIANTS], list(_SCALE))[0]


def _by_distance(probes: list[Probe], every: list[Settings], metrics: list[str]) -> list[Settings]:
    gaps = defaultdict(list)
    figures = [(metric, probe) for metric in metrics for probe in probes if metric in probe.video.scores]
    for metric, probe in figures:
        for one, score in probe.roughly(metric, every).items():
            gaps[one].append(abs(score - probe.video.scores[metric]) / _SCALE[metric])
    return sorted((one for one in every if len(gaps[one]) == len(figures)), key=lambda one: fmean(gaps[one] or [0]))
