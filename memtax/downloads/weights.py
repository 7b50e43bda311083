"""The baselines' weights. Which files of a folder are needed is the adapter's own `Description.paths`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from memtax.core.errors import some
from memtax.downloads.hub import Repository
from memtax.downloads.plan import DownloadError, Plan, quoted, table
from memtax.models.catalog import built_in_class


@dataclass(frozen=True)
class Weights:
    repositories: tuple[str, ...]
    """Each goes into a folder of its own name, unless FOLDERS gives another."""
    options: dict[str, tuple[str, ...]]
    """Where each option points, from the target folder. The first place that a repository fills is taken."""
    optional: tuple[str, ...] = ()
    checkouts: dict[str, str] = field(default_factory=dict)
    """The options that name code, which the user fetches, with its address."""
    settings: tuple[str, ...] = ()
    """More lines for its options."""


WEIGHTS = {
    "framepack": Weights(
        ("lllyasviel/FramePack_F1_I2V_HY_20250503", "hunyuanvideo-community/HunyuanVideo", "lllyasviel/flux_redux_bfl"),
        {
            "checkpoint": ("FramePack_F1_I2V_HY_20250503",),
            "base_model": ("HunyuanVideo",),
            "image_encoder": ("flux_redux_bfl",),
        },
        settings=("steps = 50  # the paper's; memtax's default is 25",),
    ),
    "hydra": Weights(
        ("H-EmbodVis/HyDRA", "Wan-AI/Wan2.1-T2V-1.3B"),
        {"checkpoint": ("HyDRA/hydra.ckpt", "HyDRA/hydra.pth"), "base_model": ("Wan2.1-T2V-1.3B",)},
    ),
    "i3dm": Weights(
        ("Riga27527/I3DM", "alibaba-pai/Wan2.1-Fun-V1.1-1.3B-Control-Camera"),
        {
            "base_model": ("Wan2.1-Fun-V1.1-1.3B-Control-Camera",),
            "checkpoint": ("I3DM/step-11000.safetensors",),
            "retrieval_checkpoint": ("I3DM/ckpt_0000000000016000.pt",),
            "renderer_checkpoint": ("I3DM/LVSM_F4.pt",),
        },
        optional=("renderer_checkpoint",),
    ),
    "magicworld": Weights(
        ("LuckyLiGY/MagicWorld", "alibaba-pai/Wan2.1-Fun-V1.1-1.3B-InP", "apple/DepthPro"),
        {
            "checkpoint": ("MagicWorld/MagicWorld",),
            "base_model": ("Wan2.1-Fun-V1.1-1.3B-InP",),
            "depth_checkpoint": ("DepthPro/depth_pro.pt",),
        },
        checkouts={"uni3c": "https://github.com/alibaba-damo-academy/Uni3C"},
    ),
    "reworld": Weights(
        ("zhifeichen097/ReWorld-5B", "Wan-AI/Wan2.2-TI2V-5B"),
        {
            "checkpoint": ("ReWorld-5B/reworld_5b_ar_ema.pt",),
            "lora": ("ReWorld-5B/reworld_5b_dmd_lora.pt",),
            "base_model": ("Wan2.2-TI2V-5B",),
        },
    ),
    "worldkv": Weights(
        ("robbyant/lingbot-world-base-cam", "robbyant/lingbot-world-fast"),
        {"checkpoint": ("lingbot-world-base-cam",)},
    ),
}
FOLDERS = {"robbyant/lingbot-world-fast": "lingbot-world-base-cam/lingbot_world_fast"}

_SHARD = re.compile(r"(.+)-[0-9]+-of-[0-9]+(\.\w+)")


def plan_weights(folder: Path, baseline: str) -> Plan:
    weights, description = WEIGHTS[baseline], built_in_class(baseline).description
    homes = {FOLDERS.get(name, name.partition("/")[2]): Repository.listed(name) for name in weights.repositories}
    offered = [f"{home}/{name}" for home in homes for name in homes[home].files if not name.endswith(".py")]
    wanted, options = set[str](), {}
    for option, places in weights.options.items():
        place = next((place for place in places if _matching(offered, place)), places[0])
        patterns = [f"{place}/{entry}" for entry in description.paths[option]] or [place]
        if lacking := [pattern for pattern in patterns if not _matching(offered, pattern)]:
            if option in weights.optional:
                continue
            raise DownloadError(
                f"{some(homes.values())}: found no {some(lacking)} for the option `{option}`. "
                f"The layout may have changed: download it by hand, as docs/baselines.md#{baseline} says."
            )
        wanted.update(name for pattern in patterns for name in _matching(offered, pattern))
        options[option] = folder / place
    # diffusers and transformers find weights that are cut into shards through an index file.
    wanted |= {f"{shard[1]}{shard[2]}.index.json" for name in wanted if (shard := _SHARD.fullmatch(name))}

    plan = Plan()
    for home, repository in homes.items():
        repository.add_to(plan, folder / home, [name for name in repository.files if f"{home}/{name}" in wanted])
    plan.config = [
        f"[methods.{baseline}]",
        _checkout("repo", description.upstream),
        f'python = "../envs/{baseline}/bin/python"  # its own environment',
        "",
        *table(f"methods.{baseline}.options", options),
        *(_checkout(option, address) for option, address in weights.checkouts.items()),
        *weights.settings,
    ]
    plan.notes.append(
        f"The code is not downloaded: see docs/baselines.md#{baseline}. Licence: {description.labels.licence}."
    )
    return plan


def _matching(names: list[str], pattern: str) -> list[str]:
    """The files that a glob pattern names, or that lie in a folder that it names."""
    parts = pattern.split("/")
    deep_enough = [name for name in names if name.count("/") >= len(parts) - 1]
    return [name for name in deep_enough if all(map(fnmatchcase, name.split("/"), parts))]


def _checkout(key: str, address: str) -> str:
    return f"{key} = {quoted(f'../{PurePosixPath(address).name}')}  # your checkout of {address}"
