"""What never counts: the defaults, and a method's own `ignore`."""

from __future__ import annotations

import fnmatch
import os
import re
import tempfile
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

from memtax.core.files import is_python_environment, user_path
from memtax.models.process.tracer import CACHE_VARIABLES, WEIGHTS_SUFFIXES, upwards
from memtax.run.dependencies.entries import Entry
from memtax.run.dependencies.names import spellings

DEFAULTS = {
    # A path here covers all beneath it but weights and the hub's refs. So do a Python environment and each folder
    # that one of CACHE_VARIABLES names. None of them covers the project, its weights or its `watch`.
    "path": """
        /bin /dev /etc /lib /lib64 /proc /run /sbin /sys /var/cache /var/lib/dbus /var/run
        /usr/bin /usr/sbin /usr/include /usr/lib /usr/lib64 /usr/libexec /usr/share
        /usr/local/bin /usr/local/sbin /usr/local/include /usr/local/lib /usr/local/cuda*
        */.cache */.nv */.triton */torchinductor_* */.config/matplotlib */.config/wandb */.netrc
        */.git */.gitconfig */__pycache__ */.pytest_cache */.benchmarks *.dist-info *.egg-info
        */junit.xml */slurm-*.out */events.out.tfevents.* */wandb/offline-run-* */wandb/debug*
    """,
    "variable": f"""
        MEMTAX_* PYTEST_* CI CI_JOB_* CI_PIPELINE_* CI_COMMIT_* GITHUB_* RUNNER_* WANDB_*
        SLURM_* SLURMD_* SBATCH_* SRUN_* SUBMITIT_* PBS_* LSB_* ENVIRONMENT OMPI_* PMI_* PMIX_* NCCL_* GLOO_*
        MASTER_ADDR MASTER_PORT TORCHELASTIC_* RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK NODE_RANK
        CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_HOME NVIDIA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
        PYTORCH_*ALLOC_CONF OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS TOKENIZERS_PARALLELISM
        PATH PYTHONPATH PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE LD_LIBRARY_PATH VIRTUAL_ENV CONDA_*
        _ PWD OLDPWD HOME USER LOGNAME HOST HOSTNAME SHELL SHLVL BASH_* SSH_* TMUX TMUX_* XDG_*
        TERM COLUMNS LINES DISPLAY LANG LC_* TMP TEMP TMPDIR HTTP_PROXY HTTPS_PROXY NO_PROXY http*_proxy no_proxy
        {" ".join(CACHE_VARIABLES)} HF_HUB_CACHE HUGGINGFACE_HUB_CACHE TRANSFORMERS_CACHE HF_HUB_OFFLINE HF_TOKEN
    """,
    "package": """
        memtax pip setuptools pkg_resources _distutils_hack _virtualenv __editable__* packaging typing_extensions
        certifi charset_normalizer idna urllib3 requests filelock fsspec tzdata pytz
        tqdm rich wandb sentry_sdk tensorboard
    """,
}
_KINDS = ("names", "variable", "package", "secret", "sources")
_IN_THE_RESULTS = re.compile(r"(.*)/(res_[^/]*|report|\.memtax|written\.jsonl)")
_PACKAGE_OF_A_FILE = re.compile(r".*/(?:site|dist)-packages/([^/.]+)")
_HUB_FOLDER = re.compile(r".*/models--[^/]+/(refs|snapshots|blobs|\.no_exist)(/|$)")


class Ignore:
    def __init__(
        self,
        project: Path,
        results: Path,
        given: Iterable[Path] = (),
        table: Iterable[Path] = (),
        own: Iterable[str] = (),
    ) -> None:
        """No default covers the paths that are `given`. Only a cache variable covers the others of the `table`.

        `own` is the method's `ignore`.
        """
        patterns = {kind: DEFAULTS.get(kind, "").split() for kind in _KINDS}
        patterns["path"] = []
        for line in own:
            kind, _, rest = line.partition(" ")
            if kind not in _KINDS or not rest:
                kind, rest = "path", line
            patterns[kind] += _from_the_project(rest, project) if kind in ("path", "names", "sources") else [rest]
        self._patterns = {kind: _any_of(texts) for kind, texts in patterns.items()}
        self._defaults = {kind: _any_of(text.split()) for kind, text in DEFAULTS.items()}
        self._given, self._table = spellings([project, *given]), spellings(table)
        self._results = spellings([results])
        self._caches = spellings([Path(os.environ[name]).absolute() for name in CACHE_VARIABLES if os.getenv(name)])

    def covers(self, entry: Entry, path: Path | None) -> bool:
        if entry.kind in ("variable", "package", "secret") and self.covers_name(entry.kind, entry.detail):
            return True
        if path is None:
            return False
        kind = "names" if entry.kind == "newest" else entry.kind
        if kind in ("names", "sources") and self.covers_name(kind, str(path)):
            return True
        return self._is_under_a_pattern(path) if entry.kind == "package" else self.covers_path(path)

    def covers_by_default(self, entry: Entry, path: Path | None, more_caches: Collection[str]) -> bool:
        """Such an entry is never recorded. One that the user ignores is, in case the line is taken out again."""
        if entry.kind in ("variable", "package"):
            return bool(self._defaults[entry.kind].fullmatch(entry.detail))
        return path is not None and self.by_default(str(path), more_caches)

    def covers_name(self, kind: str, name: str) -> bool:
        return bool(self._patterns[kind].fullmatch(name))

    def covers_path(self, path: Path) -> bool:
        package = package_of(str(path))
        if package and self.covers_name("package", package):
            return True
        return self._is_under_a_pattern(path) or self.by_default(str(path))

    def by_default(self, path: str, more_caches: Collection[str] = ()) -> bool:
        """The nearest folder that tells either way decides."""
        if path == tempfile.gettempdir() or (path in self._results and path not in self._given):
            return True
        hub = hub_folder(path)
        counts_in_a_cache = path.endswith(WEIGHTS_SUFFIXES) or hub == "refs"
        for place in upwards(path):
            if (ours := _IN_THE_RESULTS.fullmatch(place)) and ours[1] in self._results:
                return True
            if place in self._given:
                return False
            if not counts_in_a_cache and (place in self._caches or place in more_caches):
                return True
            if place in self._table:
                return False
            # A snapshot never changes. A ref says which of them a name stands for.
            if hub and hub != "refs" and place.endswith(f"/{hub}"):
                return True
            if place.endswith(("/site-packages", "/dist-packages")):
                return bool(self._defaults["package"].fullmatch(package_of(path) or ""))
            if not counts_in_a_cache and (self._defaults["path"].fullmatch(place) or _is_environment(place)):
                return True
        return False

    def _is_under_a_pattern(self, path: Path) -> bool:
        return any(map(self._patterns["path"].fullmatch, upwards(str(path))))


def hub_folder(path: str) -> str | None:
    """`refs`, `snapshots` or the like, for a path in a Hugging Face cache."""
    match = _HUB_FOLDER.match(path)
    return match[1] if match else None


def package_of(path: str) -> str | None:
    """The installed package that a file is part of."""
    match = _PACKAGE_OF_A_FILE.match(path)
    return match[1] if match else None


def as_pattern(text: str) -> str:
    """A pattern that matches only this text."""
    return re.sub(r"([*?[])", r"[\1]", text)


def _from_the_project(pattern: str, project: Path) -> list[str]:
    """One that begins with `*` holds outside the project too."""
    if pattern.startswith("*"):
        return [pattern.rstrip("/")]
    return [os.path.normpath(Path(as_pattern(start), user_path(pattern))) for start in spellings([project])]


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


@lru_cache(4096)
def _is_environment(folder: str) -> bool:
    try:
        return is_python_environment(Path(folder))
    except OSError:
        return False
