"""methods.md: a paragraph for a paper on how the table's results were measured, from what is stored with them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from memtax.analysis.leaderboard import PUBLISHED, SUITE_NAMES, Leaderboard, MethodRow
from memtax.analysis.statistics import MIN_SCENES, RESAMPLES, scene_of
from memtax.core.errors import listed, quantity, some
from memtax.core.version import __version__
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.columns import GAIN
from memtax.reporting.cells import escape_markdown, facts
from memtax.reporting.paths import without_paths
from memtax.reporting.table import SHARED_NOTE, PaperTable
from memtax.reporting.tasks import task_views

_WORKS = {
    "(He et al., 2026)": "He et al. Memory Tax: Dissecting the Net Value of Agent Memory. arXiv 2610.34073, 2026.",
    "(Yu et al., 2025)": (
        "Yu et al. Context as Memory: Scene-Consistent Interactive Long Video Generation with Memory Retrieval. "
        "arXiv 2506.03141, 2025."
    ),
    "(Chen et al., 2026)": (
        "Chen et al. MemoBench: Benchmarking World Modeling in Dynamically Changing Environments. "
        "arXiv 2606.27537, 2026."
    ),
    "(Wang et al., 2004)": (
        "Wang, Bovik, Sheikh and Simoncelli. Image Quality Assessment: From Error Visibility to Structural Similarity. "
        "IEEE Transactions on Image Processing, 2004."
    ),
    "(Zhang et al., 2018)": (
        "Zhang, Isola, Efros, Shechtman and Wang. The Unreasonable Effectiveness of Deep Features as a Perceptual "
        "Metric. CVPR, 2018."
    ),
    "(Oquab et al., 2023)": (
        "Oquab et al. DINOv2: Learning Robust Visual Features without Supervision. arXiv 2304.07193, 2023."
    ),
}
_DATASETS = {"casm": "CASM (Yu et al., 2025)", "memobench": "MemoBench (Chen et al., 2026)"}
_SSIM = {
    "rgb-uniform": "in RGB with a 7×7 uniform window",
    "rgb-gaussian": "in RGB with a Gaussian window",
    "grey-uniform": "in grey with a 7×7 uniform window",
    "grey-gaussian": "in grey with a Gaussian window",
    "memobench": "as in MemoBench's evaluator",
    "torchmetrics": "as in TorchMetrics",
}
_METRICS = {
    "lpips": "LPIPS (Zhang et al., 2018) with AlexNet, shown as 1−LPIPS",
    "dino": "the cosine of DINOv2 embeddings (Oquab et al., 2023)",
    "obj_consist": "ObjConsist (Chen et al., 2026)",
}


def methods_text(table: PaperTable, seed: int) -> str:
    """`seed` is the bootstrap's."""
    boards = [board for board in table.blocks if board.dataset.source != PUBLISHED and _scored(board)]
    measured = [board for board in boards if not board.dataset.source]
    rows = [row for board in measured for row in _scored(board)]
    sentences = [_opening(rows)] if rows else []
    for board in measured:
        sentences += _suite(board)
    if table.shared:
        sentences.append(SHARED_NOTE)
    if rows:
        sentences += [*_for_each(rows, _seeds), *_for_each(rows, _scoring), *_definitions(measured)]
        sentences.append(_intervals(seed))
    for board in boards:
        if board.dataset.source:
            who, suite = listed(row.name for row in _scored(board)), board.dataset._replace(source="").title
            sentences.append(f"Figures as released (He et al., 2026) were not measured again: {who}, on {suite}.")
    if any(board.dataset.source == PUBLISHED for board in table.blocks):
        sentences.append("Published figures are quoted from Memory Tax (He et al., 2026), and were not measured here.")
    paragraph = " ".join(sentences) or "No sample has a result yet."
    sections = ["# Evaluation", escape_markdown(without_paths(paragraph))]
    if notes := without_paths(facts({board.title: _with_unstated_notes(board) for board in boards}, marked=False)):
        sections += ["## Also worth stating", "\n".join(f"- {escape_markdown(note)}" for note in notes)]
    if works := [f"- {work}" for citation, work in _WORKS.items() if citation in paragraph]:
        sections += ["## References", "\n".join(works)]
    # Nothing but a byte order mark tells a browser that a text file is UTF-8.
    return "\ufeff" + "\n\n".join(sections) + "\n"


def _scored(board: Leaderboard) -> list[MethodRow]:
    return [row for row in board.rows if row.counts[0]]


def _with_unstated_notes(board: Leaderboard) -> Leaderboard:
    """The paragraph names the profile itself, and does not speak of `still`."""
    board = board.without_still()
    return replace(board, notes=[note for note in board.notes if not note.about_profile])


def _opening(rows: Sequence[MethodRow]) -> str:
    versions = {result.provenance.environment.get("memtax", "") for row in rows for result in row.results}
    program = f"memtax {listed(sorted(versions - {''})) or __version__}"
    who = listed(row.name for row in rows)
    return f"We evaluated {who} with {program}, which implements the protocol of Memory Tax (He et al., 2026)."


def _suite(board: Leaderboard) -> list[str]:
    """Its counts are those of the method with the most results. A note names any that has fewer."""
    fullest = max(_scored(board), key=lambda row: row.counts[0])
    (scored, expected), modes = fullest.counts, Counter(result.mode for result in fullest.results)
    suite = board.dataset.suite
    name = _DATASETS.get(suite, f"the suite “{suite}”")
    if board.dataset.demo:
        name = f"memtax's demo world ({SUITE_NAMES.get(suite, suite)} tasks)"
    samples = quantity(scored, "sample") if scored == expected else f"{scored} of {expected} samples"
    scenes = quantity(len(set(map(scene_of, fullest.results))), "scene")
    sentences = [f"On {name}, we scored {samples} from {scenes}."]
    tasks = [task for task in task_views([row.stored for row in board.rows]) if task.name in modes]
    if [task.name for task in tasks] == [suite]:
        return [*sentences, tasks[0].path, tasks[0].scored]
    names_by_scoring = defaultdict(list)
    for task in tasks:
        sentences.append(f"In the task {task.name} ({quantity(modes[task.name], 'sample')}), {_continued(task.path)}")
        names_by_scoring[task.scored].append(task.name)
    return sentences + [f"In {listed(names)}, {_continued(scoring)}" for scoring, names in names_by_scoring.items()]


def _continued(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _for_each(rows: Sequence[MethodRow], sentence_of: Callable[[MethodRow], str]) -> list[str]:
    """One sentence if it holds for all of the methods, or else each with the names of those that it holds for."""
    names = defaultdict(list)
    for row in rows:
        names[sentence_of(row)].append(row.name)
    if len(names) == 1:
        return [f"{sentence[0].upper()}{sentence[1:]}" for sentence in names]
    return [f"For {listed(methods)}, {sentence}" for sentence, methods in names.items()]


def _seeds(row: MethodRow) -> str:
    if seeds := row.stored.manifest.seeds:
        return (
            f"each sample was generated with {len(seeds)} seeds ({some(seeds, 100)}), its score is their mean, and ± "
            "is the standard deviation of the seeds' means."
        )
    if (seed := row.stored.manifest.method_info.seed) is not None:
        return f"each sample was generated once, with the seed {seed}."
    return "one video of each sample was generated outside memtax."


def _scoring(row: MethodRow) -> str:
    scoring = row.stored.manifest.scoring
    size, _, resampling = scoring.definition.get("resize", "").partition(" ")
    at = ""
    if size == "native":
        at = f" at the video's own size ({resampling} resampling)"
    elif size.startswith("long-side-"):
        at = f" at a long side of at most {size.removeprefix('long-side-')} pixels ({resampling} resampling)"
    elif size:
        at = f" at {size.replace('x', '×')} pixels ({resampling} resampling)"
    metrics = listed(_metric(name, scoring.definition) for name in scoring.metrics)
    return f"frames were compared{at}, under the scoring profile “{scoring.profile}”, by {metrics}."


def _metric(name: str, choices: dict[str, str]) -> str:
    if name == "psnr":
        cap = choices.get("psnr_cap", "").partition(" ")[0]
        return f"PSNR ({cap} dB for equal frames)" if cap else "PSNR"
    if name == "ssim":
        return f"SSIM (Wang et al., 2004) {_SSIM.get(choices.get('ssim', ''), '')}".rstrip()
    if name in BUILT_IN:
        return _METRICS.get(name, BUILT_IN[name].title)
    return f"our own metric {name}"


def _definitions(boards: Sequence[Leaderboard]) -> Iterator[str]:
    rows = [row for board in boards for row in board.rows]
    columns = [column for board in boards for column in board.columns]
    targets = {result.closure_reference for row in rows for result in row.results} - {None}
    if targets == {"input"}:
        yield "The first view is the input image."
    if targets == {"frame0"}:
        yield "The first view is each video's own frame 0."
    if any(GAIN in row.scores and not row.scores[GAIN].unranked for row in rows):
        yield "Memory is measured by the revisit gain: of the view that left the picture, the share that came back."
    if any(column.kind == "aligned" for column in columns):
        yield "Aligned scores compare the returning view with its target after correcting a small miss in aim or time."
    if any(column.name == "rot_err" for column in columns):
        yield "The rotation error is the mean angle between the camera's measured and commanded rotation."
    yield "Scores are unweighted means over the samples that have them."


def _intervals(seed: int) -> str:
    return (
        f"Where 95% intervals are given, they come from a studentized bootstrap over scenes ({RESAMPLES:,} resamples, "
        f"seed {seed}), widened to the jackknife's t interval where that is wider, and need {MIN_SCENES} scenes."
    )
