"""Measures the manual's table of what fools which number.

Run `python -m tests.metrics.memory.fools`, with MEMTAX_TEST_DATA set.

Every video goes through `pytest benchmarks`. It fails if a gain is outside the bounds that `known.cases` gives.
"""

import json
import os
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import memtax
from memtax.core.protocol import CASM_HFOV
from memtax.media.images import write_image
from tests.support import known_memory as known
from tests.support import panorama
from tests.support.datasets import put, sample_list
from tests.support.probes import PATHS, blurred, rewound
from tests.support.project import Project
from tests.support.rooms import video

PLACES = {"A": "casm_test/A_room", "OV": "casm_test/OV_room", "spin": "spin/room", "pause0": "linger/pause0_room"}


def with_the_cheats(walls, mode):
    cases, yaws = known.cases(walls, mode), panorama.yaws_of(PATHS[mode].poses)
    if mode != "pause0":
        cases["no memory, blurred"] = (lambda: blurred(known.forgetful(walls, yaws)), 0, 0.2)
        cases["no memory, rewound"] = (lambda: rewound(known.forgetful(walls, yaws)), 0, 0.05 if mode == "spin" else 1)
    return cases


def through_the_suite(folder, first_view, mode, videos):
    """Each video's metrics.json, by its name."""
    project, (suite, sample) = Project(folder), PLACES[mode].split("/")
    write_image(put(folder / "photos/room.png"), first_view)
    methods = {name: re.sub(r"\W+", "_", name) for name in videos}
    for name, make in videos.items():
        video(folder / methods[name] / f"{sample}.mp4", make())
    if suite == "casm_test":
        sample_list(folder / "samples.jsonl", {"mode": mode, "id": sample, "image": "photos/room.png"})
        start = {}
    else:
        start = {"data": None, "tasks": {suite: {"images": "photos", "hfov": CASM_HFOV}}}
    tables = {method: {"videos": method} for method in methods.values()}
    project.configure(metrics=["ssim"], camera_check=True, revisit_gain=True, methods=tables, **start)
    project.run("-n2", f"--memtax-sample={sample}")
    files = {name: project.out / f"res_{suite}_{method}/{sample}/metrics.json" for name, method in methods.items()}
    return {name: json.loads(file.read_text()) for name, file in files.items()}


def number(value, digits=2):
    return "" if value is None else f"{value:.{digits}f}"


def main(data):
    walls, results, misses = panorama.panorama(data), defaultdict(dict), []
    for mode in PLACES:
        cases = with_the_cheats(walls, mode)
        with tempfile.TemporaryDirectory() as folder:
            videos = {name: make for name, (make, _, _) in cases.items()}
            measured = through_the_suite(Path(folder), known.film(walls, [0])[0], mode, videos)
        for name, (_, least, most) in cases.items():
            results[name][mode] = measured[name]
            if not least <= measured[name]["revisit_gain"] <= most:
                misses.append(f"{mode}, {name}: {measured[name]['revisit_gain']} is not from {least} to {most}")
    print(f"| Video | ssim, A | aligned_ssim, A | {' | '.join(f'Gain, {mode}' for mode in PLACES)} | rot_err, A |")
    for name, by_mode in results.items():
        on_a = by_mode.get("A", {})
        gains = [number(by_mode.get(mode, {}).get("revisit_gain")) for mode in PLACES]
        cells = [number(on_a.get("ssim")), number(on_a.get("aligned_ssim")), *gains, number(on_a.get("rot_err"), 1)]
        print(f"| {name} | {' | '.join(cells)} |")
    for name, frames in (("walk", known.walk()), *((one.stem, one) for one in data.glob("worldmark-rollouts/*.mp4"))):
        found = memtax.score(frames, closure=True, metrics=["ssim"])
        print(f"| {name} | {found.ssim:.2f} | {found.get('aligned_ssim'):.2f} | {found.revisit_gain:.2f} |")
    sys.exit("\n".join(misses) or None)


if __name__ == "__main__":
    main(Path(os.environ["MEMTAX_TEST_DATA"]))
