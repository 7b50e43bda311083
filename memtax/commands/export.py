"""Writing the samples' inputs for a model that runs somewhere else. Its videos come back through `videos`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memtax.commands.pytest_selection import PytestSelection
from memtax.config.methods import MethodTable
from memtax.config.schema import Config
from memtax.core.errors import ConfigError, InputError, MemtaxError
from memtax.core.files import atomic, user_path, write_text
from memtax.core.progress import progress
from memtax.core.protocol import Request
from memtax.datasets.jsonlines import json_lines
from memtax.machine.inputs import INPUTS, facts_of
from memtax.run.context import Context
from memtax.run.sample_checks import check_sample, check_suite
from memtax.run.spec.case_spec import CaseSpec
from memtax.store.videos import VIDEO

INDEX = "index.jsonl"
README = "README.md"
_IN_EVERY_LINE = {"suite", "sample", "folder", "poses", "out"}


def inputs_only(config: Config) -> Config:
    """The config with nothing that could stand in the way of listing its samples: no gate, weights or video."""
    stand_in: dict[str, Any] = {"adapter": "freeze", "command": None, "videos": None, "options": {}, "torchrun": None}
    stand_in |= {"length": None, "pose_every": 1, "keys": None, "size": None}
    methods = {name: table.model_copy(update=stand_in) for name, table in config.methods.items()}
    unused = {"threshold": [], "baseline": None, "metrics": ["psnr"]}
    return config.model_copy(update={**unused, "methods": methods or {"any": MethodTable(adapter="freeze")}})


def export(folder: str | Path, pytest_arguments: Sequence[str] = ()) -> list[Path]:
    """Write each sample that pytest selects with these arguments into `folder`, and return the samples' folders."""
    root, selection = user_path(folder).absolute(), PytestSelection(pytest_arguments, "nothing was exported")
    if root.resolve().is_relative_to(selection.config.out.resolve()):
        raise ConfigError(f"{root} is in the results folder, which imported videos may not be. Name another folder.")
    note = Path(__file__).with_name("export_note.md").read_text(encoding="utf-8")
    index = _own_index(root, note)
    names = set(selection.cases("--memtax-inputs-only"))
    context = Context(selection.file, inputs_only(selection.config))
    specs: dict[str, CaseSpec] = {}
    for name, spec in context.cases.items():
        if name in names:
            specs.setdefault(f"{spec.suite}/{spec.sample.id}", spec)

    faults = []
    with progress("Exporting") as update:
        for done, (place, spec) in enumerate(specs.items(), 1):
            try:
                check_sample(spec, context)
                check_suite(spec, context)
                line = _write_sample(root, place, spec.suite, spec.request(), is_own=place in index)
                index[place] = index.get(place, {}) | line
            except InputError as error:
                faults.append(f"{error} ({spec.sample.id})")
            update(done, len(specs))
    write_text(root / INDEX, "".join(json.dumps(line) + "\n" for line in index.values()))
    if not (root / README).exists():
        write_text(root / README, note)
    if faults:
        shown = faults if len(faults) <= 5 else [*faults[:5], "`memtax doctor` names the others."]
        raise MemtaxError("\n".join([f"{len(faults)} of {len(specs)} samples were not exported:", *shown]))
    return [root / place for place in specs]


def _own_index(root: Path, note: str) -> dict[str, dict[str, Any]]:
    """The lines of earlier exports, by folder. It refuses a folder whose README or index is someone else's."""

    def foreign(name: str) -> ConfigError:
        return ConfigError(
            f"{root / name} was not written by `memtax export`. Export to a new folder, or move it away."
        )

    readme, title = root / README, note.splitlines()[0].encode()
    if readme.exists() and not (readme.is_file() and title in readme.read_bytes()):
        raise foreign(README)
    try:
        lines = [line for _, line in json_lines(root / INDEX, "index")] if (root / INDEX).exists() else []
    except InputError:
        raise foreign(INDEX) from None
    if not all(isinstance(line, dict) and line.keys() >= _IN_EVERY_LINE for line in lines):
        raise foreign(INDEX)
    return {str(line["folder"]): line for line in lines}


def _write_sample(root: Path, place: str, suite: str, request: Request, *, is_own: bool) -> dict[str, Any]:
    """`is_own` says that an earlier export wrote the sample's folder."""
    files = {key: (name, content) for key, (name, make) in INPUTS.items() if (content := make(request)) is not None}
    folder = root / place
    changed = [
        name
        for name, content in files.values()
        if not (folder / name).exists() or (folder / name).read_bytes() != content
    ]
    replaced = [name for name in changed if (folder / name).exists()]
    if replaced and (folder / VIDEO).exists():
        raise InputError(f"{folder}: its video was made from another {replaced[0]}. Move it away, or export elsewhere.")
    if replaced and not is_own:
        raise InputError(
            f"{folder / replaced[0]} was not written by `memtax export`. Move it away, or export elsewhere."
        )
    for name, content in files.values():
        if name in changed:
            with atomic(folder / name) as partial:
                partial.write_bytes(content)
    return {
        "suite": suite,
        "folder": place,
        **facts_of(request),
        **{key: f"{place}/{name}" for key, (name, _) in files.items()},
        "out": f"{place}/{VIDEO}",
    }
