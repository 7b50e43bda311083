"""Finding the settings that give a few of a release's videos their released scores."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, zip_longest
from statistics import fmean

from memtax.core.errors import MemtaxError
from memtax.core.progress import progress
from memtax.media.read import count_frames, frame_size
from memtax.metrics.checks.lengths import check_length
from memtax.metrics.profiles import SSIM_VARIANTS, Size
from memtax.metrics.settings import Scoring
from memtax.release.candidates import Reference, Settings, candidate_settings
from memtax.release.contents import CLOSURE, SCOPES, Video
from memtax.release.probe import LOOKS, Probe

_CLOSURE_PROBES, _REPLAY_PROBES = 6, 3
_NEAREST_SIZES = 4
_LARGEST_TRUTH = 1280
# About what the choice of settings does to each score, so that neither outweighs the other.
_SCALE = {"psnr": 0.1, "ssim": 0.01}


@dataclass
class Outcome:
    """What the search found for the scopes that share their settings."""

    probes: list[Probe]
    settings: list[Settings]
    """Best first. Of a match, all that the probes cannot tell apart. Otherwise the nearest alone."""
    match: bool

    @property
    def scopes(self) -> list[str]:
        return list(dict.fromkeys(probe.video.scope for probe in self.probes))


def search(videos: Sequence[Video], scoring: Scoring, sizes: Sequence[Size] = ()) -> list[Outcome]:
    """A scope is in no outcome if none of its videos can be scored, or if it may need input images that are lacking."""
    matched, unmatched = list[Outcome](), list[list[Probe]]()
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
                    matched.append(Outcome(probes, alive, match=True))
                else:
                    unmatched.append(probes)
        for outcome in matched:
            outcome.settings = _best_first(outcome, lpips="lpips" in scoring.names)
        # Where closure was scored against an image that is not here, its distance from frame 0 says nothing.
        with_truth = [probes for probes in unmatched if probes[0].video.truth]
        if with_truth or matched:
            unmatched = with_truth
        if not unmatched:
            return matched
        probes = list(chain(*unmatched))
        return [*matched, Outcome(probes, [_nearest(probes, sizes)], match=False)]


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
    in_turn = chain(*zip_longest(*(by_method[method] for method in sorted(repeats, key=repeats.__getitem__))))
    probes: list[Probe] = []
    for video in filter(None, in_turn):
        # A video that cannot be scored is named later, when every video is checked.
        with suppress(MemtaxError):
            probes.append(make(video))
        if len(probes) == (_CLOSURE_PROBES if video.task.closure else _REPLAY_PROBES):
            break
    return probes


def _candidates(probes: Sequence[Probe], sizes: Sequence[Size]) -> list[Settings]:
    first = probes[0].video
    references: list[Reference | None] = [None]
    if first.scope == CLOSURE:
        references = ["frame0", "input"] if first.truth else ["frame0"]
    # Enlarging to MemoBench's 1920×1080 would cost as much as all the other sizes together.
    own = [size for probe in probes for size in probe.sizes if size == probe.sizes[0] or max(size) <= _LARGEST_TRUTH]
    return candidate_settings([*sizes, *own], references)


def _released_scores(probes: list[Probe], metrics: Iterable[str]) -> list[tuple[str, Probe]]:
    return [(metric, probe) for metric in metrics for probe in probes if metric in probe.video.scores]


def _reproducing(probes: list[Probe], candidates: list[Settings]) -> list[Settings]:
    """The candidates that miss the fewest scores. A release may hold wrong ones, so they may miss up to a third."""
    released = _released_scores(probes, _SCALE)
    for most in range(len(released) // 3 + 1):
        if alive := _missing_at_most(most, released, candidates):
            return alive
    return []


def _missing_at_most(most: int, released: list[tuple[str, Probe]], candidates: list[Settings]) -> list[Settings]:
    """The candidates that miss at most so many of the released scores, and at most half of any metric's.

    PSNR goes first: it is cheap, and tells the size, the filter and the reference apart.
    """
    counts = Counter(metric for metric, _ in released)
    misses = {settings: list[tuple[str, Probe]]() for settings in candidates}
    steps = [(look, score) for name in counts for look in range(LOOKS) for score in released if score[0] == name]
    for look, (metric, probe) in steps:
        asked = [settings for settings, missed in misses.items() if (metric, probe) not in missed]
        for settings in set(asked).difference(probe.agreeing(metric, asked, look)):
            missed = misses[settings]
            missed.append((metric, probe))
            if len(missed) > most or sum(name == metric for name, _ in missed) > counts[metric] / 2:
                del misses[settings]
    return list(misses)


def _best_first(outcome: Outcome, *, lpips: bool) -> list[Settings]:
    alive = outcome.settings
    for probe in outcome.probes:
        if lpips and len(alive) > 1 and "lpips" in probe.video.scores:
            alive = probe.agreeing("lpips", alive) or alive
    excess = dict.fromkeys(alive, 0.0)
    for probe in outcome.probes:
        for metric in _SCALE.keys() & probe.video.scores.keys():
            for settings, score in probe.scores(metric, alive).items():
                excess[settings] += min(probe.video.excess(metric, score), 1)
    return sorted(alive, key=lambda settings: round(excess[settings], 2))


def _nearest(probes: list[Probe], sizes: Sequence[Size]) -> Settings:
    """PSNR picks each size's filter and reference, and the best few sizes. SSIM then has its say among those."""
    leads = []
    for scope in SCOPES:
        leads += [probe for probe in probes if probe.video.scope == scope][:2]
    views = [settings for settings in _candidates(leads, sizes) if settings.ssim == SSIM_VARIANTS[0]]
    by_size: dict[object, Settings] = {}
    for view in _by_distance(leads, views, ["psnr"]):
        by_size.setdefault(tuple(view.profile().size_for(*probe.sizes[0]) for probe in leads), view)
    best = list(by_size.values())
    if _released_scores(leads, ["psnr"]):
        best = best[:_NEAREST_SIZES]
    return _by_distance(probes, [replace(view, ssim=name) for view in best for name in SSIM_VARIANTS], list(_SCALE))[0]


def _by_distance(probes: list[Probe], candidates: list[Settings], metrics: list[str]) -> list[Settings]:
    """The candidates that can score every probe, nearest to the released scores first."""
    gaps = defaultdict(list)
    released = _released_scores(probes, metrics)
    for metric, probe in released:
        for settings, score in probe.roughly(metric, candidates).items():
            gaps[settings].append(abs(score - probe.video.scores[metric]) / _SCALE[metric])
    usable = [settings for settings in candidates if len(gaps[settings]) == len(released)]
    return sorted(usable, key=lambda settings: fmean(gaps[settings] or [0]))
