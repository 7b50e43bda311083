"""The part of MemoBench that memtax reads, and the prompt files from its git repository."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import pooch

from memtax.core.errors import some
from memtax.datasets.memobench.ids import SPLIT_FOLDERS
from memtax.datasets.memobench.suite import PROMPT_FOLDER
from memtax.downloads.hub import Repository
from memtax.downloads.plan import DownloadError, Plan, is_archive, table

REPOSITORY = "tonyc54/MemoBench"
PROMPTS_URL = (
    "https://raw.githubusercontent.com/MemoBench-Team/MemoBench/f4edb0c4f9f1820bac837ee30d4957811cf275ff/"
    f"data/{PROMPT_FOLDER}/"
)
PROMPTS = {
    "real_metadata.csv": "942e803e520e3dfe3e337c6477b7d9f83f857712a58b73ef314ed12db72015bb",
    "synthetic_metadata.csv": "fd30009f6d8b5423a178da17240c3a259d3ced99b63babb0b6990f04308446f0",
}
"""The SHA-256 of each."""

_TRUTH = {"synthetic": r"(?:[^/]+/){1,2}RGB[0-9]+/[^/]+", "real": r"[^/]+/(?:real_)?[0-9]+\.mp4"}
_BESIDE_TRUTH = {
    "synthetic": r".+/(?:poses\.npy|intrinsics\.npy|camera_full[0-9]+\.csv)",
    "real": r"[^/]+/(?:FRAMES/frame_0001\.jpg|raw/[^/]+_mapanything\.npz)",
}
_SHEET = re.compile(r"(?:.+/)?(?:Synthetic|Real)_ExitReenter\.\w+", re.IGNORECASE)


def plan_memobench(folder: Path) -> Plan:
    repository = Repository.listed(REPOSITORY, "dataset")
    plan = Plan(config=table("data", {"memobench": folder}))
    names = []
    for split in SPLIT_FOLDERS:
        if truth := _matching(repository, split, _TRUTH[split]):
            names += truth + _matching(repository, split, _BESIDE_TRUTH[split])
        elif packed := [name for name in repository.files if split in name.lower() and is_archive(name)]:
            names += packed
        else:
            plan.notes.append(f"{repository} has no {split} clips in a layout that memtax knows, so none are fetched.")
    if not names:
        raise DownloadError(f"{repository}: has no clips, only {some(repository.files)}. Download it by hand.")
    plan.note_archives(names)
    names += filter(_SHEET.fullmatch, repository.files)
    repository.add_to(plan, folder, *_ends_first(list(dict.fromkeys(names))))

    for name, digest in PROMPTS.items():
        path = folder / PROMPT_FOLDER / name
        if not path.exists():
            plan.extras.append(partial(_fetch_prompts, path, digest))
        elif pooch.file_hash(path) != digest:
            plan.notes.append(f"{path} differs from MemoBench's, and is kept. To get theirs, delete it.")
    return plan


def _matching(repository: Repository, split: str, pattern: str) -> list[str]:
    whole = re.compile(rf"(?:MemoBench/)?(?:data/)?(?i:{'|'.join(SPLIT_FOLDERS[split])})/{pattern}")
    return list(filter(whole.fullmatch, repository.files))


def _ends_first(names: list[str]) -> list[list[str]]:
    """Each clip's last frame, then its first, then all else.

    An unfinished clip then starts late or has a gap, and is refused. One that stopped early would be scored.
    """
    clips = defaultdict(list)
    for name in sorted(names, key=lambda name: (len(name), name)):
        if found := re.fullmatch(r"(.+/RGB[0-9]+)/[^/]+[0-9]\.\w+", name):
            clips[found[1]].append(name)
    last = [frames[-1] for frames in clips.values()]
    first = [frames[0] for frames in clips.values() if len(frames) > 1]
    ends = {*last, *first}
    return [last, first, [name for name in names if name not in ends]]


def _fetch_prompts(path: Path, digest: str) -> None:
    url = PROMPTS_URL + path.name
    try:
        pooch.retrieve(url, digest, fname=path.name, path=path.parent, downloader=pooch.HTTPDownloader(timeout=30))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise DownloadError(
            f"{path}: cannot be fetched ({cause}). The clips are in place, and only generating needs the prompts. "
            f"Run the command again, or save {url} there."
        ) from error
