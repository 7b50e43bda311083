"""One commit of a repository on Hugging Face. The token, the mirror, the cache and most retries are its client's."""

from __future__ import annotations

import io
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import HfApi, constants, hf_hub_download, hf_hub_url
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, LocalEntryNotFoundError, RepositoryNotFoundError
from huggingface_hub.file_download import http_get
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, tqdm
from rich.filesize import decimal

from memtax.core.errors import MemtaxError
from memtax.core.files import WriteError
from memtax.core.progress import progress
from memtax.downloads.plan import DownloadError, Plan, is_whole

THREADS = 8
LARGE_BYTES = 50 * 10**6
AGAIN = "run the command again. Finished files are kept."
_SERVER_FAULTS = (500, 502, 503, 504)
_PAUSES_S = (1, 2, 4, 8, 16, 32)

T = TypeVar("T")


@dataclass(frozen=True)
class Repository:
    name: str
    kind: str
    commit: str
    files: dict[str, int]
    """The size of each file that is not hidden, by its path."""

    @classmethod
    def listed(cls, name: str, kind: str = "model") -> Repository:
        """The main branch as it is now. Every later request names its commit, so two versions are never mixed."""
        return _ask_hub(name, partial(cls._listed, name, kind))

    @classmethod
    def _listed(cls, name: str, kind: str) -> Repository:
        api, files = HfApi(), {}
        facts: Any = ["sha", "gated"]
        with progress(f"Listing {name}") as update:
            info = api.repo_info(name, repo_type=kind, expand=facts, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
            if info.gated:
                # Anyone may list a gated repository, so the refusal would only come with its first file.
                api.auth_check(name, repo_type=kind)
            for entry in api.list_repo_tree(name, repo_type=kind, revision=info.sha, recursive=True):
                if isinstance(entry, RepoFile) and _is_visible(name, entry.path):
                    files[entry.path] = entry.size
                    update(len(files), None)
        return cls(name, kind, str(info.sha), files)

    def __str__(self) -> str:
        return f"{self.name} at {self.commit[:7]}"

    def add_to(self, plan: Plan, folder: Path, *batches: list[str]) -> None:
        """Plan to fetch these files into `folder`. A batch starts when the one before is complete."""
        plan.sources.append(str(self))
        for names in filter(None, batches):
            plan.sizes |= {folder / name: self.files[name] for name in names}
            plan.steps.append(partial(self._fetch_all, names, folder))

    def read(self, name: str, start: int, stop: int) -> bytes:
        """Part of a file."""
        url = hf_hub_url(self.name, name, repo_type=self.kind, revision=self.commit)

        def get() -> bytes:
            headers = build_hf_headers(headers={"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"})
            content = _Range(stop - start)
            http_get(url, content, headers=headers, expected_size=stop - start, tqdm_class=_NoBar)
            return content.getvalue()

        return _ask_hub(self.name, get)

    def _fetch_all(self, names: list[str], folder: Path) -> None:
        small = {name: self.files[name] for name in names if self.files[name] < LARGE_BYTES}
        in_parallel(self.name, partial(self._fetch, folder=folder, bar=_NoBar), small)
        # Large files stay in the main thread, where Ctrl-C stops them at once.
        for name in names:
            if name not in small:
                if not is_whole(folder / name, self.files[name]):
                    print(f"Fetching {name} ({decimal(self.files[name])})", file=sys.stderr, flush=True)
                self._fetch(name, folder, bar=None)

    def _fetch(self, name: str, folder: Path, bar: type[tqdm] | None) -> None:
        path = folder / name

        def get() -> None:
            # Without the hub, the client would answer with whatever file has the name.
            wrong = path.exists() and not is_whole(path, self.files[name])
            hf_hub_download(
                self.name,
                name,
                repo_type=self.kind,
                revision=self.commit,
                local_dir=folder,
                force_download=wrong,
                tqdm_class=bar,
            )

        _ask_hub(self.name, get, path)


def in_parallel(label: str, work: Callable[[T], object], sizes: Mapping[T, int]) -> None:
    """Do the work for each item, showing the megabytes done. After a failure or Ctrl-C, no more items start."""
    done, total = 0, sum(sizes.values())
    with progress(f"{label}, MB") as update, ThreadPoolExecutor(THREADS) as pool:
        try:
            for size, _ in zip(sizes.values(), pool.map(work, sizes), strict=True):
                done += size
                update(done // 10**6, total // 10**6)
        finally:
            pool.shutdown(cancel_futures=True)


def _is_visible(repository: str, path: str) -> bool:
    parts = path.split("/")
    if "" in parts or ".." in parts:
        raise DownloadError(
            f"{repository}: lists {path!r}, which leads out of the target folder. Nothing was written. "
            "If HF_ENDPOINT is set, do not trust that mirror."
        )
    return not any(part.startswith(".") for part in parts)


class _NoBar(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


class _RangeIgnored(Exception):
    pass


class _Range(io.BytesIO):
    """Stops a server that answers with the whole file, which the client would read to its end."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self._length = length

    def write(self, chunk: Any, /) -> int:
        if self.tell() + len(chunk) > self._length:
            raise _RangeIgnored
        return super().write(chunk)


def _ask_hub(repository: str, request: Callable[[], T], target: Path | None = None) -> T:
    """Retry a server's fault, which the client does only for some requests, and give any other error as memtax's.

    Errors come from the client's HTTP library and from Xet too, and share no base.
    """
    pauses = iter(_PAUSES_S)
    while True:
        try:
            return request()
        except MemtaxError:
            raise
        except Exception as error:
            if target and isinstance(error, OSError) and error.errno:
                raise WriteError(target, error) from error
            cause: BaseException = error
            # The client wraps a failed request in one of these two.
            if type(error) in (LocalEntryNotFoundError, ValueError) and error.__cause__:
                cause = error.__cause__
            pause = next(pauses, None)
            if _status(cause) not in _SERVER_FAULTS or not pause:
                raise DownloadError(f"{repository}: {_fault(cause)}") from error
            print(f"{repository}: error {_status(cause)}; trying again in {pause} s", file=sys.stderr, flush=True)
            time.sleep(pause)


def _status(error: BaseException) -> int | None:
    return error.response.status_code if isinstance(error, HfHubHTTPError) else None


def _fault(error: BaseException) -> str:
    server, login = constants.ENDPOINT, "log in with `hf auth login` or set HF_TOKEN"
    status = _status(error)
    if isinstance(error, GatedRepoError):
        return f"is gated. Accept its terms on its Hugging Face page, {login}, and {AGAIN}"
    if isinstance(error, RepositoryNotFoundError):
        return f"{server} has no such repository, or it is private. If you have access, {login}."
    if status == 401:
        return f"{server} did not accept your token. Make a new one, {login}, and {AGAIN}"
    if status == 429:
        return f"{server} is limiting your requests. Wait five minutes, or {login} for a higher limit, and {AGAIN}"
    if status in _SERVER_FAULTS:
        return f"{server} keeps answering with error {status}. Wait a while, and {AGAIN}"
    if status in (402, 403):
        reason = " ".join((getattr(error, "server_message", None) or "It gave no reason").split()).rstrip(".")
        return f"{server} refused the request with error {status}: {reason}. When that is settled, {AGAIN}"
    if isinstance(error, _RangeIgnored):
        return (
            f"{server} ignores range requests, and would send the whole archive. "
            "Unset HF_ENDPOINT, or name another mirror in it."
        )
    reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    return (
        f"cannot be fetched from {server} ({reason}). Check the network, or name a mirror in HF_ENDPOINT, and {AGAIN}"
    )
